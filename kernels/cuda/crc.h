/* CRC-32C and CRC-64/NVME on the GPU, from a table in shared memory. */
#ifndef SUMFS_KERNELS_CUDA_CRC_H
#define SUMFS_KERNELS_CUDA_CRC_H

#include "kernels/cuda/hash_place.h"

#define CRC_STEP_BYTES (4 * QUAD_BYTES)

/* As in md_blocks, each turn fetches 64 bytes and takes in those before. */
KERNEL_INLINE uint64_t crc_steps(const struct crc_table *table, int bits, uint64_t remainder,
                                 const uint8_t *data, uint32_t length)
{
    struct quad block[4] = {{{0}}};

    ROLLED
    for (uint32_t at = 0; at <= length; at += CRC_STEP_BYTES) {
        struct quad next[4];

        hash_fetch(data, length, at, next);
        if (at) {
            UNROLLED
            for (int i = 0; i < 8; i++)
                remainder = crc_add_words(table, bits, remainder, block[i / 2].word[i % 2 * 2],
                                          block[i / 2].word[i % 2 * 2 + 1]);
        }
        UNROLLED
        for (int i = 0; i < 4; i++)
            block[i] = next[i];
    }
    return remainder;
}

KERNEL_INLINE void crc_run_job(int bits, enum digest_alg alg, const struct hash_place *place)
{
    const struct hash_job *job = &place->work->jobs[place->index];
    const struct crc_table *table = &place->shared->crc;
    const uint8_t *data = hash_message(place->work, job->offset, job->flags);
    uint32_t length = job->length, at = length - length % CRC_STEP_BYTES;
    uint64_t ones = ~(uint64_t)0 >> (64 - bits);

    if (!(job->algs & DIGEST_BIT(alg)))
        return;

    uint64_t remainder = crc_steps(table, bits, ones, data, at);
    ROLLED
    for (; at < length; at++)
        remainder = crc_add_byte(table, bits, remainder, data[at]);

    uint64_t value = (remainder ^ ones) << (64 - bits);
    struct quad quad = {{word_swap((uint32_t)(value >> 32)), word_swap((uint32_t)value), 0, 0}};
    quad_store(hash_result(place, alg), quad);
}

KERNEL_INLINE void crc32c_gpu(enum digest_alg alg, const struct hash_place *place)
{
    crc_run_job(32, alg, place);
}

KERNEL_INLINE void crc64nvme_gpu(enum digest_alg alg, const struct hash_place *place)
{
    crc_run_job(64, alg, place);
}

#endif
