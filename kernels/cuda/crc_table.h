/* Reflected CRCs of 32 or 64 bits by table, eight bytes at a time, for the GPU and the CPU. */
#ifndef SUMFS_KERNELS_CUDA_CRC_TABLE_H
#define SUMFS_KERNELS_CUDA_CRC_TABLE_H

#include "kernels/cuda/words.h"

#define CRC32C_POLYNOMIAL 0x82f63b78U
#define CRC64NVME_POLYNOMIAL 0x9a6c9329ac4bc9b5U

#define CRC_TABLE_ENTRIES 256

/* The remainder of a byte with k zeros after it. In halves, so that CRC-32C loads only one. */
struct crc_table {
    uint32_t low[8][CRC_TABLE_ENTRIES], high[8][CRC_TABLE_ENTRIES];
};

KERNEL_INLINE uint64_t crc_times_x(uint64_t remainder, uint64_t polynomial)
{
    return remainder >> 1 ^ (polynomial & -(remainder & 1));
}

KERNEL_INLINE void crc_table_set(struct crc_table *table, uint64_t polynomial, uint32_t byte)
{
    uint64_t remainder = byte;

    ROLLED
    for (int k = 0; k < 8; k++) {
        for (int bit = 0; bit < 8; bit++)
            remainder = crc_times_x(remainder, polynomial);
        table->low[k][byte] = (uint32_t)remainder;
        table->high[k][byte] = (uint32_t)(remainder >> 32);
    }
}

KERNEL_INLINE uint64_t crc_entry(const struct crc_table *table, int bits, int k, uint32_t byte)
{
    return table->low[k][byte] | (bits > 32 ? (uint64_t)table->high[k][byte] << 32 : 0);
}

KERNEL_INLINE uint64_t crc_add_byte(const struct crc_table *table, int bits, uint64_t remainder,
                                    uint32_t byte)
{
    return remainder >> 8 ^ crc_entry(table, bits, 0, (remainder ^ byte) & 0xff);
}

KERNEL_INLINE uint64_t crc_add_words(const struct crc_table *table, int bits, uint64_t remainder,
                                     uint32_t first, uint32_t second)
{
    uint64_t sum = 0;

    first ^= (uint32_t)remainder;
    second ^= (uint32_t)(remainder >> 32);
    UNROLLED
    for (int i = 0; i < 4; i++)
        sum ^= crc_entry(table, bits, 7 - i, word_byte(first, i)) ^
               crc_entry(table, bits, 3 - i, word_byte(second, i));
    return sum;
}

#endif
