/* What one thread of a hash kernel works with. */
#ifndef SUMFS_KERNELS_CUDA_HASH_PLACE_H
#define SUMFS_KERNELS_CUDA_HASH_PLACE_H

/* Each of 16 entries has a bank of shared memory to itself. With 256, a warp's lookups collide. */
#define CRC_DIGIT_BITS 4

#include "kernels/cuda/crc_table.h"
#include "kernels/cuda/hash_work.h"

/* A subtree for each bit in the count of chunks before the last. */
#define BLAKE3_STACK_DEPTH 10

/* The shared memory of a block, whose threads all have one algorithm. */
union hash_shared {
    struct crc_table crc;
    uint32_t blake3_stacks[BLAKE3_STACK_DEPTH][8][HASH_BLOCK_THREADS];
};

struct hash_place {
    const struct hash_work *work;
    uint32_t index;            /* of the job */
    union hash_shared *shared; /* NULL for HASH_NARROW_ALGS */
};

KERNEL_INLINE const uint8_t *hash_message(const struct hash_work *work, uint64_t offset,
                                          uint32_t flags)
{
    return (flags & HASH_OUTPUT ? work->output : work->input) + offset;
}

KERNEL_INLINE uint8_t *hash_result(const struct hash_place *place, enum digest_alg alg)
{
    return DIGEST_OF(&place->work->results[place->index], alg);
}

/* 64 bytes of a message, with zeros past its end. Reads up to 15 bytes past that end. */
KERNEL_INLINE void hash_fetch(const uint8_t *data, uint32_t length, uint32_t at,
                              struct quad block[4])
{
    if (at + 4 * QUAD_BYTES <= length) {
        UNROLLED
        for (int i = 0; i < 4; i++)
            block[i] = quad_stream(data + at + i * QUAD_BYTES);
        return;
    }

    UNROLLED
    for (int i = 0; i < 4; i++, at += QUAD_BYTES) {
        struct quad zeros = {{0}};

        block[i] = at < length ? quad_keep(quad_stream(data + at), (int)(length - at)) : zeros;
    }
}

#endif
