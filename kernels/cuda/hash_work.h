/* The hash kernel's argument. */
#ifndef SUMFS_KERNELS_CUDA_HASH_WORK_H
#define SUMFS_KERNELS_CUDA_HASH_WORK_H

#include "kernels/batch.h"

/* Small blocks, so that a batch of a few dozen messages does not crowd onto one multiprocessor. */
#define HASH_BLOCK_THREADS 64

/* These need few registers and no shared memory, so they have a kernel to themselves. */
#define HASH_NARROW_ALGS                                                                           \
    (DIGEST_BIT(DIGEST_SHA1) | DIGEST_BIT(DIGEST_MD5) | DIGEST_BIT(DIGEST_SHA256))

/* Passed to the kernel by value. Every pointer is one that the GPU can follow. */
struct hash_work {
    const uint8_t *input;
    const uint8_t *output;
    const struct hash_job *jobs;
    struct digests *results;
    uint32_t job_count;
    uint32_t algs; /* of all jobs together; each has a row of the grid */
};

#endif
