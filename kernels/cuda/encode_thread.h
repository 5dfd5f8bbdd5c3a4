/* All that one thread of the encoder does, and one of the kernel that fetches its sums. */
#ifndef SUMFS_KERNELS_CUDA_ENCODE_THREAD_H
#define SUMFS_KERNELS_CUDA_ENCODE_THREAD_H

#include "kernels/cuda/parity_pass.h"

/* Where a pass begins in the Cauchy matrix, whose rows are numbered on from the data columns. */
struct cauchy_corner {
    uint32_t row, column;
};

KERNEL_INLINE uint32_t cauchy_divisor(const void *context, uint32_t row, uint32_t column)
{
    const struct cauchy_corner *corner = (const struct cauchy_corner *)context;

    return (corner->row + row) ^ (corner->column + column);
}

KERNEL_INLINE void encode_tile(const struct parity_work *work, const struct parity_job *job,
                               const struct gf_table *table, uint32_t tile, uint32_t thread)
{
    uint32_t stripes = job->code.stripes;
    /* The job's first shard in the tile's stripe. */
    uint32_t shard = tile % encode_stripes(job), stripe = (job->first + shard) % stripes;
    uint32_t first_row = tile / encode_stripes(job) * PASS_ROWS;
    struct cauchy_corner corner = {job->code.data_columns + first_row,
                                   (job->first + shard) / stripes};
    struct parity_pass pass = {
        .input = work->input + job->input_offset + thread_offset(shard, thread),
        .column_bytes = (size_t)stripes * SHARD_BYTES,
        .columns = (job->count - shard - 1) / stripes + 1,
        .rows = job->code.parity_rows - first_row,
    };
    uint8_t *parity = work->accumulators + job->accumulator_offset +
                      thread_offset((size_t)first_row * stripes + stripe, thread);
    struct quad sums[PASS_ROWS] = {{{0}}};

    pass_run(pass, table, cauchy_divisor, &corner, sums);
    UNROLLED
    for (uint32_t row = 0; row < PASS_ROWS; row++, parity += pass.column_bytes) {
        if (row >= pass.rows)
            break;
        UNROLLED
        for (int i = 0; i < 4; i++)
            word_xor_atomic(parity + i * WORD_STRIDE_BYTES, gf_unswap(sums[row].word[i]));
    }
}

KERNEL_INLINE void encode_thread(const struct parity_work *work, const struct parity_job *job,
                                 const struct gf_table *table, uint32_t block, uint32_t thread)
{
    ROLLED
    for (uint32_t tile = block; tile < parity_tiles(job, PARITY_ENCODE);
         tile += work->job_blocks[PARITY_ENCODE])
        encode_tile(work, job, table, tile, thread);
}

KERNEL_INLINE void fetch_thread(const struct parity_work *work, const struct parity_job *job,
                                uint32_t block, uint32_t thread)
{
    const struct quad zero = {{0}};

    ROLLED
    for (uint32_t tile = block; tile < parity_tiles(job, PARITY_FETCH);
         tile += work->job_blocks[PARITY_FETCH]) {
        size_t offset = (size_t)tile * SHARD_BYTES + thread * QUAD_BYTES;
        uint8_t *sum = work->accumulators + job->accumulator_offset +
                       (size_t)job->first * SHARD_BYTES + offset;

        quad_store(work->shards + job->shards_offset + offset, quad_load(sum));
        quad_store(sum, zero);
    }
}

#endif
