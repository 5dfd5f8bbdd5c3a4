/*
 * Claims: earlier digests that a backing file carries in other attributes than its record. They
 * say what the content was before sumfs recorded it, so content that contradicts one is damaged.
 */
#ifndef SUMFS_STORE_CLAIMS_H
#define SUMFS_STORE_CLAIMS_H
#include "store/record_xattr.h"

enum claim_source {
    CLAIM_NONE,
    CLAIM_EVIDENCE,     /* a list that the content was once found to differ from */
    CLAIM_SHATAG,       /* cshatag's tag, if it was made at the file's mtime */
    CLAIM_DIGEST_XATTR, /* user.ALG, as a copy made from a mount has it */
    CLAIM_CATALOG,      /* the catalogue's row for its path, size and mtime; no attribute */
};

#define CLAIM_SOURCES 5
#define CLAIM_BIT(source) (1U << (source))
#define CLAIM_ALL (CLAIM_BIT(CLAIM_SOURCES) - CLAIM_BIT(CLAIM_EVIDENCE))

struct claim {
    unsigned algs; /* 0 if there is none */
    struct digests digests;
};

/* What the catalogue says of a file. It holds while the file has this size and mtime. */
struct witness {
    struct claim claim;
    uint64_t size;
    struct timespec mtime;
    bool awaits_repair; /* then one of the two is enough: a bad copy must not pass for a repair */
};

/* Tells one content from another, at one block size. */
struct content_id {
    uint64_t size, file_csum;
};

struct claims {
    struct claim of[CLAIM_SOURCES];

    bool has_evidence; /* even if its claim is dropped from this struct as out of date */
    bool evidence_damaged;

    /* The file as it was when the evidence was stored. */
    struct content_id refuted;
    unsigned refuted_block_shift;
    struct timespec refuted_mtime;
};

/* Loads those from these sources. A tag that is malformed counts as absent. */
int claims_load(struct claims *claims, unsigned sources, unsigned xattr_algs, struct inode inode,
                const struct master_key *master, struct timespec mtime);

/* Stores the evidence among the claims, without a sync. */
int claims_store_evidence(const struct claims *claims, struct inode inode,
                          const struct file_keys *keys);

/* Removes the evidence, cshatag's tag, or both. The record's owner removes user.ALG. */
int claims_remove(unsigned sources, struct inode inode);

static inline unsigned claims_algs(const struct claims *claims)
{
    unsigned algs = 0;

    for (int source = 0; source < CLAIM_SOURCES; source++)
        algs |= claims->of[source].algs;
    return algs;
}

#endif
