/*
 * The steps of one thread of the decoder, between which the block meets at barriers.
 *
 * Each parity shard that stands in gives an equation: the lost shards, each times its coefficient,
 * add up to that parity shard plus the surviving ones, each times its own. The matrix has a row for
 * each equation. On its left are the coefficients of the lost shards, and on its right those of the
 * input's shards. Solving leaves on the right the weight of each input shard in each lost one.
 *
 * A thread owns one column of the matrix, and writes no other.
 */
#ifndef SUMFS_KERNELS_CUDA_DECODE_THREAD_H
#define SUMFS_KERNELS_CUDA_DECODE_THREAD_H

#include "kernels/cuda/parity_pass.h"

/* No more shards are lost than the code has parity rows, so both sides fit. */
struct decode_matrix {
    uint8_t at[ERASURE_MAX_ROWS][ERASURE_MAX_COLUMNS];
};

/* The same for all threads of a block. With none, every step does nothing. */
KERNEL_INLINE uint32_t decode_unknowns(const struct parity_job *job)
{
    return job->kind == PARITY_DECODE ? job->erasures.count : 0;
}

KERNEL_INLINE void decode_set_up(const struct parity_job *job, const struct gf_table *table,
                                 struct decode_matrix *matrix, uint32_t thread)
{
    const struct erasures *erasures = &job->erasures;
    uint32_t unknowns = decode_unknowns(job);
    uint32_t column = thread < unknowns ? erasures->columns[thread] : thread - unknowns;
    bool holds_parity = false;

    ROLLED
    for (uint32_t row = 0; row < unknowns; row++)
        holds_parity |= thread >= unknowns && erasures->columns[row] == column;
    ROLLED
    for (uint32_t row = 0; row < unknowns; row++)
        matrix->at[row][thread] =
            holds_parity ? erasures->columns[row] == column
                         : table->inverse[(job->code.data_columns + erasures->rows[row]) ^ column];
}

/* Takes the pivot's row out of the rows from first up to end. Returns its entry over the pivot. */
KERNEL_INLINE uint8_t decode_reduce(const struct gf_table *table, struct decode_matrix *matrix,
                                    uint32_t pivot, uint32_t first, uint32_t end, uint32_t thread)
{
    uint8_t scaled = gf_divide(table, matrix->at[pivot][thread], matrix->at[pivot][pivot]);
    struct gf_factor factor = table->reciprocal[table->inverse[scaled]];

    for (uint32_t row = first; row < end; row++)
        matrix->at[row][thread] ^= (uint8_t)gf_product(&factor, gf_split(matrix->at[row][pivot]));
    return scaled;
}

/*
 * Every square part of a Cauchy matrix is invertible, so no pivot is zero and no rows are swapped.
 * All read the pivot's column, so the zeros below the pivot are left unwritten.
 */
KERNEL_INLINE void decode_eliminate(const struct parity_job *job, const struct gf_table *table,
                                    struct decode_matrix *matrix, uint32_t pivot, uint32_t thread)
{
    if (thread > pivot)
        decode_reduce(table, matrix, pivot, pivot + 1, decode_unknowns(job), thread);
}

/* The left side is only read, so this needs no barrier. Leaves each weight as its inverse. */
KERNEL_INLINE void decode_back_substitute(const struct parity_job *job,
                                          const struct gf_table *table,
                                          struct decode_matrix *matrix, uint32_t thread)
{
    if (thread < decode_unknowns(job))
        return;
    ROLLED
    for (uint32_t pivot = decode_unknowns(job); pivot-- > 0;)
        matrix->at[pivot][thread] =
            table->inverse[decode_reduce(table, matrix, pivot, 0, pivot, thread)];
}

/* Where a pass begins in the solved matrix. */
struct matrix_corner {
    const struct decode_matrix *matrix;
    uint32_t row, column;
};

KERNEL_INLINE uint32_t solved_divisor(const void *context, uint32_t row, uint32_t column)
{
    const struct matrix_corner *corner = (const struct matrix_corner *)context;

    return corner->matrix->at[corner->row + row][corner->column + column];
}

KERNEL_INLINE void decode_rebuild(const struct parity_work *work, const struct parity_job *job,
                                  const struct gf_table *table, const struct decode_matrix *matrix,
                                  uint32_t thread)
{
    uint32_t unknowns = decode_unknowns(job);

    ROLLED
    for (uint32_t first_row = 0; first_row < unknowns; first_row += PASS_ROWS) {
        struct matrix_corner corner = {matrix, first_row, unknowns};
        struct parity_pass pass = {
            .input = work->input + job->input_offset + thread_offset(0, thread),
            .column_bytes = SHARD_BYTES,
            .columns = job->code.data_columns,
            .rows = unknowns - first_row,
        };
        uint8_t *rebuilt = work->shards + job->shards_offset + thread_offset(first_row, thread);
        struct quad sums[PASS_ROWS] = {{{0}}};

        pass_run(pass, table, solved_divisor, &corner, sums);
        UNROLLED
        for (uint32_t row = 0; row < PASS_ROWS; row++, rebuilt += SHARD_BYTES) {
            if (row >= pass.rows)
                break;
            UNROLLED
            for (int i = 0; i < 4; i++)
                word_store(rebuilt + i * WORD_STRIDE_BYTES, gf_unswap(sums[row].word[i]));
        }
    }
}

#endif
