/* The argument of the parity kernels, and how their work is divided among thread blocks. */
#ifndef SUMFS_KERNELS_CUDA_PARITY_WORK_H
#define SUMFS_KERNELS_CUDA_PARITY_WORK_H

#include "kernels/batch.h"
#include "kernels/cuda/words.h"

/* A block spans a shard, with a quad for each thread. */
#define PARITY_BLOCK_THREADS (SHARD_BYTES / QUAD_BYTES)

/* One pass over a stripe makes this many shards, whose sums fit a thread's registers. */
#define PASS_ROWS 8

/*
 * Fills a large card. Beyond it a block takes several tiles, since each block has to fetch its job
 * over the bus and make its table.
 */
#define PARITY_GRID_BLOCKS 512

/* Passed to the kernels by value. Every pointer is one that the GPU can follow. */
struct parity_work {
    const uint8_t *input;
    uint8_t *accumulators;
    uint8_t *shards;
    const struct parity_job *jobs;
    uint32_t job_count;
    uint32_t job_blocks[PARITY_DECODE + 1]; /* for each kind of job; 0 if there is none of it */
};

KERNEL_INLINE uint32_t encode_stripes(const struct parity_job *job)
{
    return job->count < job->code.stripes ? job->count : job->code.stripes;
}

/*
 * A tile is what a block does at a time: one pass over a stripe to encode, a shard to fetch, or a
 * whole stripe to decode. A job has none for the kernels of other kinds.
 */
KERNEL_INLINE uint32_t parity_tiles(const struct parity_job *job, enum parity_job_kind kind)
{
    if (job->kind != kind)
        return 0;
    if (kind == PARITY_ENCODE)
        return encode_stripes(job) * ((job->code.parity_rows + PASS_ROWS - 1) / PASS_ROWS);
    return kind == PARITY_FETCH ? job->count : 1;
}

/* Sets job_count and job_blocks, from the jobs as the CPU addresses them. */
static inline void parity_work_plan(struct parity_work *work, const struct parity_job *jobs,
                                    uint32_t count)
{
    work->job_count = count;
    for (int kind = PARITY_ENCODE; kind <= PARITY_DECODE; kind++) {
        uint32_t blocks = 0;

        for (uint32_t i = 0; i < count; i++) {
            uint32_t tiles = parity_tiles(&jobs[i], (enum parity_job_kind)kind);

            blocks = tiles > blocks ? tiles : blocks;
        }
        if ((uint64_t)blocks * count > PARITY_GRID_BLOCKS)
            blocks = (PARITY_GRID_BLOCKS + count - 1) / count;
        work->job_blocks[kind] = blocks;
    }
}

#endif
