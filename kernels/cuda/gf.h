/* Arithmetic in GF(2^8), on the four bytes of a word at once. Addition is xor. */
#ifndef SUMFS_KERNELS_CUDA_GF_H
#define SUMFS_KERNELS_CUDA_GF_H

#include <stdalign.h>

#include "kernels/cuda/words.h"

/* x^8 + x^4 + x^3 + x^2 + 1, as in ISA-L. */
#define GF_POLYNOMIAL 0x11d
#define GF_ELEMENTS 256

/*
 * One factor's products with each value of a byte's low three, middle three and high two bits. A
 * permute looks four bytes up in a table of eight, so three of them multiply a word.
 */
struct gf_factor {
    alignas(QUAD_BYTES) uint32_t low[2];
    uint32_t middle[2];
    uint32_t high;
};

/* A Cauchy matrix is made of reciprocals, so one table serves every code. Zero maps to zero. */
struct gf_table {
    struct gf_factor reciprocal[GF_ELEMENTS];
    uint8_t inverse[GF_ELEMENTS];
};

/* The three bit fields of a word's bytes, as selectors. Many factors can share the splitting. */
struct gf_operand {
    uint32_t low, middle, high;
};

KERNEL_INLINE uint32_t gf_double(uint32_t byte)
{
    return byte << 1 ^ (byte >> 7) * GF_POLYNOMIAL;
}

KERNEL_INLINE uint32_t gf_multiply_bitwise(uint32_t a, uint32_t b)
{
    uint32_t product = 0;

    UNROLLED
    for (int bit = 7; bit >= 0; bit--)
        product = gf_double(product) ^ (b >> bit & 1) * a;
    return product;
}

/* The 254th power, since the 255th is one. 254 = 2 + 4 + ... + 128. */
KERNEL_INLINE uint32_t gf_invert(uint32_t byte)
{
    uint32_t inverse = 1;

    ROLLED
    for (int i = 0; i < 7; i++) {
        byte = gf_multiply_bitwise(byte, byte);
        inverse = gf_multiply_bitwise(inverse, byte);
    }
    return inverse;
}

/* The products with 0, 1, 2 and 3, a byte each. */
KERNEL_INLINE uint32_t gf_first_multiples(uint32_t byte)
{
    return byte * 0x01000100 ^ gf_double(byte) * 0x01010000;
}

KERNEL_INLINE void gf_table_set(struct gf_table *table, uint32_t byte)
{
    struct gf_factor *factor = &table->reciprocal[byte];
    uint32_t times_bit[7] = {gf_invert(byte)};

    UNROLLED
    for (int bit = 1; bit < 7; bit++)
        times_bit[bit] = gf_double(times_bit[bit - 1]);
    factor->low[0] = gf_first_multiples(times_bit[0]);
    factor->low[1] = gf_first_multiples(times_bit[0]) ^ times_bit[2] * 0x01010101;
    factor->middle[0] = gf_first_multiples(times_bit[3]);
    factor->middle[1] = gf_first_multiples(times_bit[3]) ^ times_bit[5] * 0x01010101;
    factor->high = gf_first_multiples(times_bit[6]);
    table->inverse[byte] = (uint8_t)times_bit[0];
}

/* Gathers a field of each byte into the low four nibbles. The cheap way swaps the middle two. */
KERNEL_INLINE uint32_t gf_selector(uint32_t fields)
{
    return fields + (fields >> 12);
}

KERNEL_INLINE struct gf_operand gf_split(uint32_t word)
{
    struct gf_operand operand = {gf_selector(word & 0x07070707),
                                 gf_selector(word >> 3 & 0x07070707),
                                 gf_selector(word >> 6 & 0x03030303)};

    return operand;
}

/* With the middle two bytes swapped. A sum of many products needs only one gf_unswap. */
KERNEL_INLINE uint32_t gf_product(const struct gf_factor *factor, struct gf_operand operand)
{
    return word_permute(factor->low[0], factor->low[1], operand.low) ^
           word_permute(factor->middle[0], factor->middle[1], operand.middle) ^
           word_permute(factor->high, 0, operand.high);
}

KERNEL_INLINE uint32_t gf_unswap(uint32_t products)
{
    return word_permute(products, 0, 0x3120);
}

/* Gives zero for a divisor of zero. */
KERNEL_INLINE uint8_t gf_divide(const struct gf_table *table, uint8_t dividend, uint8_t divisor)
{
    return (uint8_t)gf_product(&table->reciprocal[divisor], gf_split(dividend));
}

#endif
