/*
 * user.ALG on a backing file: copies of its digests, for other programs.
 *
 * Format 1 made only four such names sumfs's own. Under any other, a user may keep anything, so a
 * value there is ours only while user.sumfs.ALG beside it is the same.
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

/* Returns those of algs whose attributes hold a digest in hex. */
unsigned digest_xattrs_load(struct inode inode, unsigned algs, struct digests *digests);

/* Removes ours. Returns how many there were, or an error. */
int digest_xattrs_remove(struct inode inode);

/* A user has set the attribute with this name, which is theirs from now on. fd may be O_PATH. */
void digest_xattr_give_up(struct inode inode, const char *name);

/* The algorithm of an attribute with this name, or a negative number. */
int digest_xattr_alg(const char *name);

#endif
