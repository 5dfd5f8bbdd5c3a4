/* MD5 (RFC 1321) on the GPU. */
#ifndef SUMFS_KERNELS_CUDA_MD5_H
#define SUMFS_KERNELS_CUDA_MD5_H

#include "kernels/cuda/merkle_damgard.h"

KERNEL_INLINE void md5_start(uint32_t state[4])
{
    state[0] = 0x67452301;
    state[1] = 0xefcdab89;
    state[2] = 0x98badcfe;
    state[3] = 0x10325476;
}

KERNEL_INLINE void md5_compress(uint32_t state[4], uint32_t w[MD_BLOCK_WORDS])
{
    /* floor(2^32 * |sin(t + 1)|) */
    const uint32_t k[64] = {
        0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613,
        0xfd469501, 0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193,
        0xa679438e, 0x49b40821, 0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d,
        0x02441453, 0xd8a1e681, 0xe7d3fbc8, 0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed,
        0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a, 0xfffa3942, 0x8771f681, 0x6d9d6122,
        0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70, 0x289b7ec6, 0xeaa127fa,
        0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665, 0xf4292244,
        0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
        0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb,
        0xeb86d391,
    };
    const int rotation[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];

    UNROLLED
    for (int t = 0; t < 64; t++) {
        int index = t < 16 ? t : t < 32 ? 5 * t + 1 : t < 48 ? 3 * t + 5 : 7 * t;
        uint32_t mixed = t < 16   ? bits_choose(b, c, d)
                         : t < 32 ? bits_choose(d, b, c)
                         : t < 48 ? b ^ c ^ d
                                  : c ^ (b | ~d);
        uint32_t sum = a + mixed + word_add_mad(w[index & 15], k[t]);

        a = d;
        d = c;
        c = b;
        b += word_rotate(sum, rotation[t / 16][t & 3]);
    }
    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
}

KERNEL_INLINE void md5_gpu(enum digest_alg alg, const struct hash_place *place)
{
    const struct md_hash md5 = {4, MD_LITTLE_ENDIAN, md5_start, md5_compress};

    md_run_job(&md5, alg, place);
}

#endif
