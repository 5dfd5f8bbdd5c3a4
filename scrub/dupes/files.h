/* The files that may be duplicates, with what is known of each. */
#ifndef SUMFS_SCRUB_DUPES_FILES_H
#define SUMFS_SCRUB_DUPES_FILES_H

#include "scrub/context.h"
#include "scrub/dupes/damaged.h"

/* Of each digest, so that a million files fit in memory. */
#define DUPE_DIGEST_BYTES 16

struct dupe_file {
    struct inode_key key; /* the backing file's, which is the same by any way to it */
    uint64_t size, file_csum;
    uint8_t (*digests)[DUPE_DIGEST_BYTES]; /* one for each of algs, by rising id */
    uint16_t algs;
    uint16_t wanted_algs; /* if not 0, dupe_files_hash reads the file for these */
    uint8_t block_shift;  /* 0 if the file csum is not known */
    bool left_out;        /* it has turned out damaged, or could not be read */
    char path[];
};

struct dupe_files {
    struct scrub_ctx *ctx;
    pthread_mutex_t lock; /* for all below, while they are gathered */
    struct damaged_files damaged;
    struct dupe_file **at;
    size_t count, capacity;
};

/* Walks the plan's paths, and reads no content. Of a file's names, it keeps the first in order. */
void dupe_files_gather(struct dupe_files *files, struct scrub_ctx *ctx);
void dupe_files_free(struct dupe_files *files);

typedef int dupe_order(const struct dupe_file *left, const struct dupe_file *right,
                       const void *context);

/* Those that are equal in this order, which may be NULL, go by their paths. */
void dupe_files_sort(struct dupe_file **at, size_t count, dupe_order *order, const void *context);

static inline int compare_u64(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

/* Is called on the pool's threads. An error or damage is reported, and leaves the file out. */
typedef int dupe_visitor(void *context, struct dupe_file **known, struct scrub_file *file,
                         struct result_slot *slot);

/* Opens each file again that is not left out. With only_wanted, just those with wanted_algs. */
void dupe_files_revisit(struct dupe_files *files, bool only_wanted, dupe_visitor *visit,
                        void *context);

/* Computes the wanted digests. This may reorder the files. */
void dupe_files_hash(struct dupe_files *files);

/* The file has a digest of this algorithm. */
const uint8_t *dupe_file_digest(const struct dupe_file *file, enum digest_alg alg);

#endif
