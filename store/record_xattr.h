/* The attributes in which a backing file keeps its record and its evidence. */
#ifndef SUMFS_STORE_RECORD_XATTR_H
#define SUMFS_STORE_RECORD_XATTR_H

#include "store/crypto/keys.h"
#include "store/digest_xattrs.h"
#include "store/record.h"
#include "store/stat_overlay.h"

#define RECORD_ATTRIBUTE "user.sumfs.record"
#define EVIDENCE_ATTRIBUTE "user.sumfs.expected" /* see store/claims.h */

/* Which of the two. It is sealed into the kind, so that neither can be passed off as the other. */
enum record_role {
    ROLE_RECORD = 0,
    ROLE_EVIDENCE = 2,
};

/*
 * Reads the file's record, and with a master key sets keys. Returns 0, -ENODATA for none,
 * -EBADMSG for a damaged one, -EPROTONOSUPPORT for one that needs a later sumfs, -ENOKEY for an
 * encrypted one without a master key, or the system's error.
 */
int record_load_as(enum record_role role, struct inode inode, const struct master_key *master,
                   struct file_keys *keys, struct record *record, struct record_entries *entries);

static inline int record_load(struct inode inode, const struct master_key *master,
                              struct file_keys *keys, struct record *record,
                              struct record_entries *entries)
{
    return record_load_as(ROLE_RECORD, inode, master, keys, record, entries);
}

/* For an encrypted record, without the key. Returns as record_load and record_decode_head do. */
int record_load_head(struct inode inode, struct record_head *head);

/* Gives -E2BIG for one that is too long. */
int record_store_as(enum record_role role, struct inode inode, const struct file_keys *keys,
                    const struct record_bytes *encoded);

/*
 * The same, but in the compact form where that is better, or all that there is space for. In the
 * second case strong digests may be left out, and encoded becomes what was stored.
 */
int record_store(struct inode inode, const struct file_keys *keys, struct record_bytes *encoded);

/*
 * Whether a file with this record and ctime is known to have no evidence. On ext4, looking for an
 * attribute that is not there costs the very read that a compact record saves.
 */
bool record_rules_out_evidence(const struct record *record, struct timespec ctime);

/* Keeps the stored record from ruling out evidence that is about to be stored. */
int record_allow_evidence(struct inode inode);

/* Remove user.ALG first: without a record, it counts as a claim. */
int record_remove(struct inode inode);

#endif
