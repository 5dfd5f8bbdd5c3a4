/* The hash jobs for consecutive blocks of a file, at the start of a reservation's. */
#ifndef SUMFS_BATCH_BLOCK_JOBS_H
#define SUMFS_BATCH_BLOCK_JOBS_H

#include "batch/batcher.h"

/*
 * A value that is folded into a whole-file digest may never be checked. The GPU has threads to
 * spare, so it computes each twice. Then one reservation takes this many blocks.
 */
#define BLOCK_JOBS_MAX_TWICE 128

_Static_assert(2 * BLOCK_JOBS_MAX_TWICE + 2 <= RESERVE_MAX_JOBS, "with two whole-file jobs");

struct block_job {
    size_t offset; /* in the batch */
    uint64_t position;
    size_t length;
    unsigned algs, flags;
};

/* times is 1 or 2. The job's state is left alone, since it is large and not read. */
static inline void block_jobs_set(struct reservation *reservation, size_t index, unsigned times,
                                  struct block_job block)
{
    struct hash_job *job =
        reservation->batch->hash_jobs + reservation->start.hash_jobs + index * times;

    for (unsigned i = 0; i < times; i++, job++) {
        job->offset = block.offset;
        job->prior_bytes = 0;
        job->position = block.position;
        job->length = block.algs ? (uint32_t)block.length : 0;
        job->algs = (uint16_t)block.algs;
        job->flags = (uint16_t)(block.flags | HASH_BLOCK | (i ? HASH_REPEAT : 0));
    }
    reservation->hashed_bytes += block.algs ? block.length : 0;
}

/* Points to the block's answers, of which there are that many. */
static inline const struct digests *block_jobs_result(const struct reservation *reservation,
                                                      const struct batch *batch, size_t index,
                                                      unsigned times)
{
    return batch->hash_results + reservation->start.hash_jobs + index * times;
}

#endif
