/*
 * user.ALG on a backing file: copies of its digests, for other programs.
 *
 * Format 1 made only four such names sumfs's own. Under any other, a user may keep anything, so a
 * mark in user.sumfs.ALG says whose the value is: see sumfs-format(5).
 */
#ifndef SUMFS_STORE_DIGEST_XATTRS_H
#define SUMFS_STORE_DIGEST_XATTRS_H

#include "kernels/digest.h"
#include "store/stat_overlay.h"

#define DIGEST_XATTRS_RESERVED                                                                     \
    (DIGEST_BIT(DIGEST_SHA1) | DIGEST_BIT(DIGEST_MD5) | DIGEST_BIT(DIGEST_SHA256) |                \
     DIGEST_BIT(DIGEST_XXH3))

/* The algorithms whose user.ALG is a digest, where the hash setting names these. */
static inline unsigned digest_xattr_algs(unsigned named)
{
    return DIGEST_XATTRS_RESERVED | named;
}

/* They are only a courtesy, so failures pass, and a user's own value stays. */
void digest_xattrs_store(struct inode inode, unsigned algs, const struct digests *digests);

/* Returns those that hold a digest of the present content in hex: ours, and any among algs. */
unsigned digest_xattrs_load(struct inode inode, unsigned algs, struct digests *digests);

/*
 * These remove ours, and return how many things they have changed, or an error. The first is for
 * content that changes, and marks a user's digests as out of date. The second leaves no mark.
 */
int digest_xattrs_outdate(struct inode inode);
int digest_xattrs_forget(struct inode inode);

/*
 * A user has set or removed this attribute, which is theirs from now on. Unless early_value is
 * NULL, it was set so before the content, and may turn out to be a copy of ours. fd may be O_PATH.
 */
void digest_xattr_give_up(struct inode inode, const char *name, const char *early_value,
                          size_t length);

/* Whether this attribute is a copy of ours under a name that is not reserved. fd may be O_PATH. */
bool digest_xattr_is_marked(struct inode inode, const char *name);

/* The algorithm of an attribute with this name, or a negative number. */
int digest_xattr_alg(const char *name);

#endif
