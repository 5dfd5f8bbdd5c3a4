/* What the encoder and the decoder share: one thread's part of a weighted sum of shards. */
#ifndef SUMFS_KERNELS_CUDA_PARITY_PASS_H
#define SUMFS_KERNELS_CUDA_PARITY_PASS_H

#include "kernels/cuda/gf.h"
#include "kernels/cuda/parity_work.h"

/* A thread's four words lie this far apart, so that each of a warp's atomics fills a cache line. */
#define WORD_STRIDE_BYTES (SHARD_BYTES / 4)

KERNEL_INLINE size_t thread_offset(size_t shard, uint32_t thread)
{
    return shard * SHARD_BYTES + thread * sizeof(uint32_t);
}

KERNEL_INLINE struct quad strided_load(const uint8_t *from)
{
    struct quad quad;

    UNROLLED
    for (int i = 0; i < 4; i++)
        quad.word[i] = word_load(from + i * WORD_STRIDE_BYTES);
    return quad;
}

/* The divisor of a column in a row of the pass. The compiler inlines it. */
typedef uint32_t pass_divisor_fn(const void *context, uint32_t row, uint32_t column);

struct parity_pass {
    const uint8_t *input; /* the thread's first word in the first column */
    size_t column_bytes;  /* from one column to the next */
    uint32_t columns;     /* at least one */
    uint32_t rows;        /* any beyond PASS_ROWS are left out */
};

/* Adds each column over its divisor to each row's sum, in gf_product's order of bytes. */
KERNEL_INLINE void pass_run(struct parity_pass pass, const struct gf_table *table,
                            pass_divisor_fn *divisor, const void *context,
                            struct quad sums[PASS_ROWS])
{
    struct quad data = strided_load(pass.input);

    ROLLED
    for (uint32_t column = 0; column < pass.columns; column++) {
        struct gf_operand operands[4];

        UNROLLED
        for (int i = 0; i < 4; i++)
            operands[i] = gf_split(data.word[i]);
        /* The next column arrives while this one is multiplied. */
        if (column + 1 < pass.columns) {
            pass.input += pass.column_bytes;
            data = strided_load(pass.input);
        }
        UNROLLED
        for (uint32_t row = 0; row < PASS_ROWS; row++) {
            if (row >= pass.rows)
                break;

            struct gf_factor factor = table->reciprocal[divisor(context, row, column)];
            UNROLLED
            for (int i = 0; i < 4; i++)
                sums[row].word[i] ^= gf_product(&factor, operands[i]);
        }
    }
}

#endif
