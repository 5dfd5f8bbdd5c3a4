/*
 * Reflected CRCs of 32 or 64 bits by table, eight bytes at a time, for the GPU and the CPU. The
 * file that includes this sets CRC_DIGIT_BITS, the 4 or 8 bits that one lookup takes in.
 */
#ifndef SUMFS_KERNELS_CUDA_CRC_TABLE_H
#define SUMFS_KERNELS_CUDA_CRC_TABLE_H

#include "kernels/cuda/words.h"

#define CRC32C_POLYNOMIAL 0x82f63b78U
#define CRC64NVME_POLYNOMIAL 0x9a6c9329ac4bc9b5U

#define CRC_TABLE_ENTRIES (1U << CRC_DIGIT_BITS)
#define CRC_WORD_DIGITS (32 / CRC_DIGIT_BITS)

/* The remainder of a digit with k zeros after it. In halves, so that CRC-32C loads only one. */
struct crc_table {
    uint32_t low[2 * CRC_WORD_DIGITS][CRC_TABLE_ENTRIES];
    uint32_t high[2 * CRC_WORD_DIGITS][CRC_TABLE_ENTRIES];
};

KERNEL_INLINE uint64_t crc_times_x(uint64_t remainder, uint64_t polynomial)
{
    return remainder >> 1 ^ (polynomial & -(remainder & 1));
}

KERNEL_INLINE void crc_table_set(struct crc_table *table, uint64_t polynomial, uint32_t digit)
{
    uint64_t remainder = digit;

    ROLLED
    for (int k = 0; k < 2 * CRC_WORD_DIGITS; k++) {
        for (int bit = 0; bit < CRC_DIGIT_BITS; bit++)
            remainder = crc_times_x(remainder, polynomial);
        table->low[k][digit] = (uint32_t)remainder;
        table->high[k][digit] = (uint32_t)(remainder >> 32);
    }
}

/* Of the word's lowest digit. */
KERNEL_INLINE uint64_t crc_entry(const struct crc_table *table, int bits, int k, uint32_t word)
{
    uint32_t digit = word % CRC_TABLE_ENTRIES;

    return table->low[k][digit] | (bits > 32 ? (uint64_t)table->high[k][digit] << 32 : 0);
}

KERNEL_INLINE uint64_t crc_add_byte(const struct crc_table *table, int bits, uint64_t remainder,
                                    uint32_t byte)
{
    remainder ^= byte;
    UNROLLED
    for (int i = 0; i < 8 / CRC_DIGIT_BITS; i++)
        remainder = remainder >> CRC_DIGIT_BITS ^ crc_entry(table, bits, 0, (uint32_t)remainder);
    return remainder;
}

KERNEL_INLINE uint64_t crc_add_words(const struct crc_table *table, int bits, uint64_t remainder,
                                     uint32_t first, uint32_t second)
{
    uint64_t sum = 0;

    first ^= (uint32_t)remainder;
    second ^= (uint32_t)(remainder >> 32);
    UNROLLED
    for (int i = 0; i < CRC_WORD_DIGITS; i++)
        sum ^= crc_entry(table, bits, 2 * CRC_WORD_DIGITS - 1 - i, first >> CRC_DIGIT_BITS * i) ^
               crc_entry(table, bits, CRC_WORD_DIGITS - 1 - i, second >> CRC_DIGIT_BITS * i);
    return sum;
}

#endif
