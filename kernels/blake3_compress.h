/*
 * BLAKE3's compression function, for the GPU's words and for the CPU's vectors of them. The file
 * that includes this first defines the type blake3_word, blake3_rotate and BLAKE3_INLINE.
 */
#ifndef SUMFS_KERNELS_BLAKE3_COMPRESS_H
#define SUMFS_KERNELS_BLAKE3_COMPRESS_H

#include "kernels/blake3_tree.h"

BLAKE3_INLINE void blake3_start(blake3_word value[8])
{
    const blake3_word zero = {0};

    value[0] = zero + 0x6a09e667U, value[1] = zero + 0xbb67ae85U;
    value[2] = zero + 0x3c6ef372U, value[3] = zero + 0xa54ff53aU;
    value[4] = zero + 0x510e527fU, value[5] = zero + 0x9b05688cU;
    value[6] = zero + 0x1f83d9abU, value[7] = zero + 0x5be0cd19U;
}

BLAKE3_INLINE void blake3_mix(blake3_word v[16], int a, int b, int c, int d, blake3_word x,
                              blake3_word y)
{
    v[a] += v[b] + x, v[d] = blake3_rotate(v[d] ^ v[a], 16);
    v[c] += v[d], v[b] = blake3_rotate(v[b] ^ v[c], 12);
    v[a] += v[b] + y, v[d] = blake3_rotate(v[d] ^ v[a], 8);
    v[c] += v[d], v[b] = blake3_rotate(v[b] ^ v[c], 7);
}

/* Each hex digit of the schedule, from the left, picks a word of the message. */
BLAKE3_INLINE void blake3_round(blake3_word v[16], const blake3_word m[16], uint64_t schedule)
{
    blake3_mix(v, 0, 4, 8, 12, m[schedule >> 60], m[schedule >> 56 & 15]);
    blake3_mix(v, 1, 5, 9, 13, m[schedule >> 52 & 15], m[schedule >> 48 & 15]);
    blake3_mix(v, 2, 6, 10, 14, m[schedule >> 44 & 15], m[schedule >> 40 & 15]);
    blake3_mix(v, 3, 7, 11, 15, m[schedule >> 36 & 15], m[schedule >> 32 & 15]);
    blake3_mix(v, 0, 5, 10, 15, m[schedule >> 28 & 15], m[schedule >> 24 & 15]);
    blake3_mix(v, 1, 6, 11, 12, m[schedule >> 20 & 15], m[schedule >> 16 & 15]);
    blake3_mix(v, 2, 7, 8, 13, m[schedule >> 12 & 15], m[schedule >> 8 & 15]);
    blake3_mix(v, 3, 4, 9, 14, m[schedule >> 4 & 15], m[schedule & 15]);
}

/* Replaces the chaining value. */
BLAKE3_INLINE void blake3_compress(blake3_word value[8], const blake3_word m[16],
                                   blake3_word counter_low, blake3_word counter_high,
                                   uint32_t length, uint32_t flags)
{
    const blake3_word zero = {0};
    blake3_word v[16] = {value[0], value[1], value[2], value[3],
                         value[4], value[5], value[6], value[7]};

    blake3_start(v + 8);
    v[12] = counter_low, v[13] = counter_high, v[14] = zero + length, v[15] = zero + flags;
    blake3_round(v, m, 0x0123456789abcdefU);
    blake3_round(v, m, 0x263a704d1bc59ef8U);
    blake3_round(v, m, 0x34acd27e6590bf81U);
    blake3_round(v, m, 0xa7c9e3df40b25816U);
    blake3_round(v, m, 0xcd9bfae872530164U);
    blake3_round(v, m, 0x9eb58cf1d30a2647U);
    blake3_round(v, m, 0xbf501986ea2c347dU);
    value[0] = v[0] ^ v[8], value[1] = v[1] ^ v[9], value[2] = v[2] ^ v[10];
    value[3] = v[3] ^ v[11], value[4] = v[4] ^ v[12], value[5] = v[5] ^ v[13];
    value[6] = v[6] ^ v[14], value[7] = v[7] ^ v[15];
}

#endif
