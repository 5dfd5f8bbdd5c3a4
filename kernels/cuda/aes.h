/* AES-256 encryption (FIPS 197). A column of the state is a little-endian word. */
#ifndef SUMFS_KERNELS_CUDA_AES_H
#define SUMFS_KERNELS_CUDA_AES_H

#include "kernels/cuda/words.h"

#define AES_ROUNDS 14
#define AES_KEY_WORDS 8
#define AES_TABLE_ENTRIES 256

/*
 * SubBytes and MixColumns of a byte in row 0; the other rows are rotations of it. Each thread of a
 * warp reads a copy in a memory bank of its own, so no key or data changes the time of a look-up.
 */
struct aes_table {
    uint32_t entry[AES_TABLE_ENTRIES][WARP_THREADS];
};

struct aes {
    const struct aes_table *table;
    uint32_t copy;
    uint32_t round_key[4 * (AES_ROUNDS + 1)];
};

/* In GF(2^8), modulo x^8 + x^4 + x^3 + x + 1. */
KERNEL_INLINE uint32_t aes_multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;

    UNROLLED
    for (int bit = 7; bit >= 0; bit--)
        product = product << 1 ^ (product >> 7) * 0x11b ^ (b >> bit & 1) * a;
    return product;
}

/* Fills in every copy of one entry. */
KERNEL_INLINE void aes_table_set(struct aes_table *table, uint32_t byte)
{
    uint32_t inverse = 1, square = byte;

    /* The inverse is the 254th power, and 254 = 2 + 4 + ... + 128. */
    ROLLED
    for (int i = 0; i < 7; i++) {
        square = aes_multiply(square, square);
        inverse = aes_multiply(inverse, square);
    }

    uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
    uint32_t s = (spread ^ spread >> 8 ^ 0x63) & 0xff, twice = aes_multiply(s, 2);
    /* Neighbouring threads start at different copies, and so in different banks. */
    for (uint32_t i = 0; i < WARP_THREADS; i++)
        table->entry[byte][(byte + i) % WARP_THREADS] =
            twice | s << 8 | s << 16 | (twice ^ s) << 24;
}

KERNEL_INLINE uint32_t aes_look_up(const struct aes *aes, uint32_t column, int row)
{
    return aes->table->entry[word_byte(column, row)][aes->copy];
}

/* SubBytes of one row of a column, left in that row. */
KERNEL_INLINE uint32_t aes_substitute(const struct aes *aes, uint32_t column, int row)
{
    return word_byte(aes_look_up(aes, column, row), 1) << 8 * row;
}

KERNEL_INLINE void aes_set_key(struct aes *aes, const uint8_t *key)
{
    uint32_t *w = aes->round_key;

    UNROLLED
    for (int i = 0; i < AES_KEY_WORDS; i++)
        w[i] = word_load(key + 4 * i);

    UNROLLED
    for (int i = AES_KEY_WORDS; i < 4 * (AES_ROUNDS + 1); i++) {
        uint32_t word = w[i - 1];

        if (i % 4 == 0)
            word = aes_substitute(aes, word, 0) | aes_substitute(aes, word, 1) |
                   aes_substitute(aes, word, 2) | aes_substitute(aes, word, 3);
        if (i % AES_KEY_WORDS == 0)
            word = word_rotate(word, 24) ^ 1U << (i / AES_KEY_WORDS - 1);
        w[i] = w[i - AES_KEY_WORDS] ^ word;
    }
}

KERNEL_INLINE struct quad aes_encrypt(const struct aes *aes, struct quad state)
{
    UNROLLED
    for (int column = 0; column < 4; column++)
        state.word[column] ^= aes->round_key[column];

    UNROLLED
    for (int round = 1; round <= AES_ROUNDS; round++) {
        struct quad next;

        UNROLLED
        for (int column = 0; column < 4; column++) {
            next.word[column] = aes->round_key[4 * round + column];
            UNROLLED
            for (int row = 0; row < 4; row++) {
                uint32_t shifted = state.word[(column + row) % 4];

                next.word[column] ^= round == AES_ROUNDS
                                         ? aes_substitute(aes, shifted, row)
                                         : word_rotate(aes_look_up(aes, shifted, row), 8 * row);
            }
        }
        state = next;
    }
    return state;
}

#endif
