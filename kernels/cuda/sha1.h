/* SHA-1 (FIPS 180-4) on the GPU. */
#ifndef SUMFS_KERNELS_CUDA_SHA1_H
#define SUMFS_KERNELS_CUDA_SHA1_H

#include "kernels/cuda/merkle_damgard.h"

KERNEL_INLINE void sha1_start(uint32_t state[5])
{
    state[0] = 0x67452301;
    state[1] = 0xefcdab89;
    state[2] = 0x98badcfe;
    state[3] = 0x10325476;
    state[4] = 0xc3d2e1f0;
}

KERNEL_INLINE void sha1_compress(uint32_t state[5], uint32_t w[MD_BLOCK_WORDS])
{
    /* floor(2^30 * sqrt(n)) for n = 2, 3, 5 and 10 */
    const uint32_t k[4] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];

    UNROLLED
    for (int t = 0; t < 80; t++) {
        if (t >= 16)
            w[t & 15] =
                word_rotate(w[(t - 3) & 15] ^ w[(t - 8) & 15] ^ w[(t - 14) & 15] ^ w[t & 15], 1);

        uint32_t mixed = t < 20              ? bits_choose(b, c, d)
                         : t >= 40 && t < 60 ? bits_majority(b, c, d)
                                             : b ^ c ^ d;
        uint32_t early = word_add_mad(e, word_add_mad(w[t & 15], k[t / 20]));
        uint32_t next = word_rotate(a, 5) + word_add_mad(mixed, early);

        e = d;
        d = c;
        c = word_rotate(b, 30);
        b = a;
        a = next;
    }
    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
    state[4] += e;
}

KERNEL_INLINE void sha1_gpu(enum digest_alg alg, const struct hash_place *place)
{
    const struct md_hash sha1 = {5, MD_BIG_ENDIAN, sha1_start, sha1_compress};

    md_run_job(&sha1, alg, place);
}

#endif
