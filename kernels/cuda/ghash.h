/*
 * GHASH's field (NIST SP 800-38D): GF(2^128) modulo x^128 + x^7 + x^2 + x + 1. Here bit N of a
 * quad is the coefficient of x^N. No table is used, so nothing derived from a key is in memory.
 */
#ifndef SUMFS_KERNELS_CUDA_GHASH_H
#define SUMFS_KERNELS_CUDA_GHASH_H

#include "kernels/cuda/words.h"

/* Converts from or to GCM's order, which counts each byte's bits from the top. */
KERNEL_INLINE struct quad ghash_reflect(struct quad quad)
{
    UNROLLED
    for (int i = 0; i < 4; i++) {
        uint32_t word = quad.word[i];

        word = (word & 0x55555555) << 1 | (word >> 1 & 0x55555555);
        word = (word & 0x33333333) << 2 | (word >> 2 & 0x33333333);
        quad.word[i] = (word & 0x0f0f0f0f) << 4 | (word >> 4 & 0x0f0f0f0f);
    }
    return quad;
}

/*
 * A carry-less product from integer ones. With only every fourth bit of each factor set, at most 8
 * terms meet in one place, so their carries stay in the three bits above it and are masked off.
 */
KERNEL_INLINE uint64_t ghash_product32(uint32_t a, uint32_t b)
{
    const uint32_t every_fourth = 0x11111111;
    uint64_t product = 0;

    UNROLLED
    for (int place = 0; place < 4; place++) {
        uint64_t sum = 0;

        UNROLLED
        for (int i = 0; i < 4; i++)
            sum ^= (uint64_t)(a & every_fourth << i) * (b & every_fourth << ((place - i) & 3));
        product |= sum & ((uint64_t)every_fourth << 32 | every_fourth) << place;
    }
    return product;
}

/* Karatsuba's three half-width products instead of four, here and in ghash_multiply. */
KERNEL_INLINE struct quad ghash_product64(uint32_t a0, uint32_t a1, uint32_t b0, uint32_t b1)
{
    uint64_t low = ghash_product32(a0, b0), high = ghash_product32(a1, b1);
    uint64_t middle = ghash_product32(a0 ^ a1, b0 ^ b1) ^ low ^ high;
    struct quad product = {{(uint32_t)low, (uint32_t)(low >> 32 ^ middle),
                            (uint32_t)(high ^ middle >> 32), (uint32_t)(high >> 32)}};

    return product;
}

KERNEL_INLINE struct quad ghash_multiply(struct quad left, struct quad right)
{
    const uint32_t *a = left.word, *b = right.word;
    struct quad low = ghash_product64(a[0], a[1], b[0], b[1]);
    struct quad high = ghash_product64(a[2], a[3], b[2], b[3]);
    struct quad middle = ghash_product64(a[0] ^ a[2], a[1] ^ a[3], b[0] ^ b[2], b[1] ^ b[3]);

    middle = quad_xor(middle, quad_xor(low, high));
    low.word[2] ^= middle.word[0];
    low.word[3] ^= middle.word[1];
    high.word[0] ^= middle.word[2];
    high.word[1] ^= middle.word[3];

    /* x^128 = x^7 + x^2 + x + 1. The top word goes first, since it spills into high again. */
    UNROLLED
    for (int i = 3; i >= 0; i--) {
        uint32_t word = high.word[i], spill = word >> 31 ^ word >> 30 ^ word >> 25;

        low.word[i] ^= word ^ word << 1 ^ word << 2 ^ word << 7;
        if (i == 3)
            high.word[0] ^= spill;
        else
            low.word[i + 1] ^= spill;
    }
    return low;
}

#endif
