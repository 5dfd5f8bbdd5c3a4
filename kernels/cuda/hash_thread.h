/* All that one thread of a hash kernel does: one job, with one algorithm. */
#ifndef SUMFS_KERNELS_CUDA_HASH_THREAD_H
#define SUMFS_KERNELS_CUDA_HASH_THREAD_H

#include "kernels/cuda/blake3.h"
#include "kernels/cuda/crc.h"
#include "kernels/cuda/md5.h"
#include "kernels/cuda/sha1.h"
#include "kernels/cuda/sha256.h"
#include "kernels/cuda/sha512.h"

/* Row N of the grid computes the Nth algorithm of work->algs. Returns its bit. */
KERNEL_INLINE uint32_t hash_row_alg(const struct hash_work *work, uint32_t row)
{
    uint32_t algs = work->algs;

    ROLLED
    for (; row; row--)
        algs &= algs - 1;
    return algs & -algs;
}

/* Each thread of a block does its share of this, before any runs its job. */
KERNEL_INLINE void hash_prepare(union hash_shared *shared, uint32_t alg_bit, uint32_t thread)
{
    uint64_t polynomial =
        alg_bit == DIGEST_BIT(DIGEST_CRC32C) ? CRC32C_POLYNOMIAL : CRC64NVME_POLYNOMIAL;

    if ((alg_bit & DIGEST_CRCS) && thread < CRC_TABLE_ENTRIES)
        crc_table_set(&shared->crc, polynomial, thread);
}

/*
 * An algorithm's GPU entry point does the place's job, if that job names it, and writes only its
 * own part of the result.
 */
#define HASH_ROW_CASE(constant, id, name, bytes, cpu, gpu, ...)                                    \
    case DIGEST_BIT(constant):                                                                     \
        if (kernel_algs & DIGEST_BIT(constant))                                                    \
            gpu(constant, place);                                                                  \
        break;

/* kernel_algs is a constant, so that a kernel holds no code for other algorithms. */
KERNEL_INLINE void hash_thread(const struct hash_place *place, uint32_t kernel_algs,
                               uint32_t alg_bit)
{
    if (place->index >= place->work->job_count)
        return;
    /* device_check_algs has refused any algorithm that has no case. */
    switch (alg_bit) {
        DIGEST_TABLE(HASH_ROW_CASE, DIGEST_ROW_SKIP)
    }
}

#endif
