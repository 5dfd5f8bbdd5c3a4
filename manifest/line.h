/* One entry of a checksum list. */
#ifndef SUMFS_MANIFEST_LINE_H
#define SUMFS_MANIFEST_LINE_H

#include "kernels/digest.h"

#define MANIFEST_MAX_LINE_BYTES 65536
#define MANIFEST_PROBLEM_BYTES (192 + sizeof(struct digest_list))

struct manifest_line {
    uint64_t number;     /* from 1; the first, if the entry has several lines */
    const char *problem; /* why the line cannot be used, or NULL and the rest is set */
    const char *warning; /* about a line that can be used, or NULL; at most one in a list */
    const char *name;    /* unescaped, without a leading "./"; valid until the next read */
    unsigned algs;       /* within DIGEST_STRONG, and never empty */
    struct digests digests;
    int64_t size_bytes; /* -1 unless the list gives it */
    bool untagged;      /* only the digest's length tells its algorithm */
    bool doubtful;      /* and a common program makes another of that length */
};

#endif
