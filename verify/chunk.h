/* A run of blocks on its way through a batch: planned, read, hashed, and compared. */
#ifndef SUMFS_VERIFY_CHUNK_H
#define SUMFS_VERIFY_CHUNK_H

#include "batch/block_jobs.h"
#include "verify/verify.h"

#define CHUNK_MAX_BYTES MIB

struct chunk_block {
    bool known;    /* the entry is to be compared with */
    bool marked;   /* it lies under an intent */
    unsigned algs; /* to be computed */
};

struct chunk {
    struct reservation reservation;
    struct verify *verify;
    struct list link; /* verify.c's */
    const struct verify_plan *plan;
    struct table *table;
    struct wait_group *table_users;
    struct extra_jobs *extra; /* may be NULL */
    struct blocks blocks;
    uint64_t offset;
    size_t length;
    bool last;
    bool whole_on_gpu;

    /* The serial digests up to this chunk, which it carries on. One chunk has them at a time. */
    struct digests *whole;
    struct digest_stream *whole_xxh3;

    bool to_gpu_only; /* no serial digest is computed while it is read */
    unsigned jobs_per_block;
    unsigned whole_jobs; /* the last hash jobs, each of which carries the serial digests */
    bool in_output;      /* the batch decrypts the data, which starts at data_offset */
    bool needs_csums;
    bool failed; /* it could not be read, so there is nothing to hash */
    size_t data_offset;

    /* What it found. */
    uint64_t file_csum;
    struct range mismatch, unverified;
    bool draft_failed, device_disagreed;

    struct chunk_block block_plans[CHUNK_MAX_BYTES >> BLOCK_MIN_SHIFT];
    struct entry entries[];
};

/* Gets the blocks' entries, and says in the reservation how much room it wants, and where. */
void chunk_plan(struct chunk *chunk, const struct record *record, bool encrypted);

/* Reads the data into the room that was reserved, and fills in the jobs. */
int chunk_read(struct chunk *chunk, const struct content *content);

/* Compares or stores what the batch has computed. */
int chunk_compare(struct chunk *chunk, const struct batch *batch);

/* Adds its blocks' values. After an error or a mismatch they are worthless, but do no harm. */
void chunk_fold(const struct chunk *chunk, struct digest_fold *fold);

#endif
