/* SHA-256 (FIPS 180-4) on the GPU. */
#ifndef SUMFS_KERNELS_CUDA_SHA256_H
#define SUMFS_KERNELS_CUDA_SHA256_H

#include "kernels/cuda/merkle_damgard.h"

KERNEL_INLINE void sha256_start(uint32_t state[8])
{
    /* The first 32 bits of the fractions of the square roots of the first 8 primes. */
    const uint32_t initial[8] = {
        0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
        0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
    };

    UNROLLED
    for (int i = 0; i < 8; i++)
        state[i] = initial[i];
}

/* The standard counts its rotations to the right. */
KERNEL_INLINE uint32_t sha256_big_sigma(uint32_t x, int first, int second, int third)
{
    return word_rotate(x, 32 - first) ^ word_rotate(x, 32 - second) ^ word_rotate(x, 32 - third);
}

KERNEL_INLINE uint32_t sha256_small_sigma(uint32_t x, int first, int second, int shift)
{
    return word_rotate(x, 32 - first) ^ word_rotate(x, 32 - second) ^ x >> shift;
}

KERNEL_INLINE void sha256_compress(uint32_t state[8], uint32_t w[MD_BLOCK_WORDS])
{
    /* The first 32 bits of the fractions of the cube roots of the first 64 primes. */
    const uint32_t k[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2,
    };
    uint32_t v[8]; /* the standard's a to h */

    UNROLLED
    for (int i = 0; i < 8; i++)
        v[i] = state[i];

    UNROLLED
    for (int t = 0; t < 64; t++) {
        if (t >= 16)
            w[t & 15] = word_add_mad(
                word_add_mad(w[t & 15], sha256_small_sigma(w[(t - 15) & 15], 7, 18, 3)),
                word_add_mad(w[(t - 7) & 15], sha256_small_sigma(w[(t - 2) & 15], 17, 19, 10)));

        uint32_t early = word_add_mad(v[7], word_add_mad(w[t & 15], k[t]));
        uint32_t t1 = word_add_mad(sha256_big_sigma(v[4], 6, 11, 25),
                                   word_add_mad(bits_choose(v[4], v[5], v[6]), early));
        uint32_t t2 =
            word_add_mad(sha256_big_sigma(v[0], 2, 13, 22), bits_majority(v[0], v[1], v[2]));

        UNROLLED
        for (int i = 7; i > 0; i--)
            v[i] = v[i - 1];
        v[4] = word_add_mad(v[4], t1);
        v[0] = word_add_mad(t1, t2);
    }

    UNROLLED
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

KERNEL_INLINE void sha256_gpu(enum digest_alg alg, const struct hash_place *place)
{
    const struct md_hash sha256 = {8, MD_BIG_ENDIAN, sha256_start, sha256_compress};

    md_run_job(&sha256, alg, place);
}

#endif
