/* SHA-512 (FIPS 180-4) on the GPU. Each of its blocks is two of merkle_damgard.h's. */
#ifndef SUMFS_KERNELS_CUDA_SHA512_H
#define SUMFS_KERNELS_CUDA_SHA512_H

#include "kernels/cuda/merkle_damgard.h"

#define SHA512_BLOCK_BYTES 128
#define SHA512_LENGTH_BYTES 16

KERNEL_INLINE uint64_t sha512_rotate(uint64_t x, int right_bits)
{
    return x >> right_bits | x << (64 - right_bits);
}

KERNEL_INLINE uint64_t sha512_big_sigma(uint64_t x, int first, int second, int third)
{
    return sha512_rotate(x, first) ^ sha512_rotate(x, second) ^ sha512_rotate(x, third);
}

KERNEL_INLINE uint64_t sha512_small_sigma(uint64_t x, int first, int second, int shift)
{
    return sha512_rotate(x, first) ^ sha512_rotate(x, second) ^ x >> shift;
}

KERNEL_INLINE void sha512_compress(uint64_t state[8], uint64_t w[16])
{
    /* The first 64 bits of the fractions of the cube roots of the first 80 primes. */
    const uint64_t k[80] = {
        0x428a2f98d728ae22, 0x7137449123ef65cd, 0xb5c0fbcfec4d3b2f, 0xe9b5dba58189dbbc,
        0x3956c25bf348b538, 0x59f111f1b605d019, 0x923f82a4af194f9b, 0xab1c5ed5da6d8118,
        0xd807aa98a3030242, 0x12835b0145706fbe, 0x243185be4ee4b28c, 0x550c7dc3d5ffb4e2,
        0x72be5d74f27b896f, 0x80deb1fe3b1696b1, 0x9bdc06a725c71235, 0xc19bf174cf692694,
        0xe49b69c19ef14ad2, 0xefbe4786384f25e3, 0x0fc19dc68b8cd5b5, 0x240ca1cc77ac9c65,
        0x2de92c6f592b0275, 0x4a7484aa6ea6e483, 0x5cb0a9dcbd41fbd4, 0x76f988da831153b5,
        0x983e5152ee66dfab, 0xa831c66d2db43210, 0xb00327c898fb213f, 0xbf597fc7beef0ee4,
        0xc6e00bf33da88fc2, 0xd5a79147930aa725, 0x06ca6351e003826f, 0x142929670a0e6e70,
        0x27b70a8546d22ffc, 0x2e1b21385c26c926, 0x4d2c6dfc5ac42aed, 0x53380d139d95b3df,
        0x650a73548baf63de, 0x766a0abb3c77b2a8, 0x81c2c92e47edaee6, 0x92722c851482353b,
        0xa2bfe8a14cf10364, 0xa81a664bbc423001, 0xc24b8b70d0f89791, 0xc76c51a30654be30,
        0xd192e819d6ef5218, 0xd69906245565a910, 0xf40e35855771202a, 0x106aa07032bbd1b8,
        0x19a4c116b8d2d0c8, 0x1e376c085141ab53, 0x2748774cdf8eeb99, 0x34b0bcb5e19b48a8,
        0x391c0cb3c5c95a63, 0x4ed8aa4ae3418acb, 0x5b9cca4f7763e373, 0x682e6ff3d6b2b8a3,
        0x748f82ee5defb2fc, 0x78a5636f43172f60, 0x84c87814a1f0ab72, 0x8cc702081a6439ec,
        0x90befffa23631e28, 0xa4506cebde82bde9, 0xbef9a3f7b2c67915, 0xc67178f2e372532b,
        0xca273eceea26619c, 0xd186b8c721c0c207, 0xeada7dd6cde0eb1e, 0xf57d4f7fee6ed178,
        0x06f067aa72176fba, 0x0a637dc5a2c898a6, 0x113f9804bef90dae, 0x1b710b35131c471b,
        0x28db77f523047d84, 0x32caab7b40c72493, 0x3c9ebe0a15c9bebc, 0x431d67c49c100d4c,
        0x4cc5d4becb3e42b6, 0x597f299cfc657e2a, 0x5fcb6fab3ad6faec, 0x6c44198c4a475817,
    };
    uint64_t v[8]; /* the standard's a to h */

    UNROLLED
    for (int i = 0; i < 8; i++)
        v[i] = state[i];

    UNROLLED
    for (int t = 0; t < 80; t++) {
        if (t >= 16)
            w[t & 15] += sha512_small_sigma(w[(t - 15) & 15], 1, 8, 7) + w[(t - 7) & 15] +
                         sha512_small_sigma(w[(t - 2) & 15], 19, 61, 6);

        uint64_t t1 = v[7] + sha512_big_sigma(v[4], 14, 18, 41) + ((v[4] & v[5]) | (~v[4] & v[6])) +
                      k[t] + w[t & 15];
        uint64_t t2 =
            sha512_big_sigma(v[0], 28, 34, 39) + ((v[0] & v[1]) | (v[0] & v[2]) | (v[1] & v[2]));

        UNROLLED
        for (int i = 7; i > 0; i--)
            v[i] = v[i - 1];
        v[4] += t1;
        v[0] = t1 + t2;
    }

    UNROLLED
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

/* The big-endian number in these two little-endian words. */
KERNEL_INLINE uint64_t sha512_number(uint32_t first, uint32_t second)
{
    return (uint64_t)word_swap(first) << 32 | word_swap(second);
}

KERNEL_INLINE void sha512_blocks(const struct md_message *message, uint64_t state[8])
{
    const struct md_hash padding = {0, MD_BIG_ENDIAN, NULL, NULL};

    ROLLED
    for (uint32_t index = 0; index < message->blocks; index += 2) {
        struct quad block[8];
        uint64_t w[16];

        md_fetch(&padding, message, index, block);
        md_fetch(&padding, message, index + 1, block + 4);
        UNROLLED
        for (int i = 0; i < 16; i++)
            w[i] = sha512_number(block[i / 2].word[i % 2 * 2], block[i / 2].word[i % 2 * 2 + 1]);
        sha512_compress(state, w);
    }
}

KERNEL_INLINE void sha512_gpu(enum digest_alg alg, const struct hash_place *place)
{
    /* The first 64 bits of the fractions of the square roots of the first 8 primes. */
    uint64_t state[8] = {
        0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
        0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
    };
    const struct hash_job *job = &place->work->jobs[place->index];
    const uint8_t *saved = DIGEST_OF(&job->state, alg);
    uint64_t prior_bytes = job->prior_bytes;
    uint32_t length = job->length, flags = job->flags;
    struct md_message message = {hash_message(place->work, job->offset, flags),
                                 (prior_bytes + length) * 8, length / MD_BLOCK_BYTES,
                                 length % MD_BLOCK_BYTES, length / MD_BLOCK_BYTES};

    if (!(job->algs & DIGEST_BIT(alg)))
        return;
    if (!(flags & HASH_MORE))
        message.blocks = 2 * ((length + SHA512_LENGTH_BYTES) / SHA512_BLOCK_BYTES + 1);
    if (prior_bytes) {
        UNROLLED
        for (int i = 0; i < 8; i++)
            state[i] = sha512_number(word_load(saved + 8 * i), word_load(saved + 8 * i + 4));
    }
    sha512_blocks(&message, state);

    UNROLLED
    for (int first = 0; first < 8; first += 2) {
        struct quad quad;

        UNROLLED
        for (int i = 0; i < 4; i++)
            quad.word[i] = word_swap((uint32_t)(state[first + i / 2] >> (i % 2 ? 0 : 32)));
        quad_store(hash_result(place, alg) + 8 * first, quad);
    }
}

#endif
