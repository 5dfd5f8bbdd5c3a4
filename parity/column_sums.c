#include "parity/column_sums.h"

#include <isa-l/erasure_code.h>
#include <stdlib.h>
#include <string.h>

/* A wider vector than every CPU has would be kept on the stack, at a quarter of the speed. */
typedef uint64_t quarter __attribute__((vector_size(COLUMN_SUM_BYTES / 4), aligned(1), may_alias));

static void fold(quarter *sum, const uint8_t *shard)
{
    quarter a = sum[0], b = sum[1], c = sum[2], d = sum[3];

    for (size_t at = 0; at < SHARD_BYTES; at += COLUMN_SUM_BYTES) {
        const quarter *piece = (const quarter *)(shard + at);

        a ^= piece[0];
        b ^= piece[1];
        c ^= piece[2];
        d ^= piece[3];
    }
    sum[0] = a;
    sum[1] = b;
    sum[2] = c;
    sum[3] = d;
}

void column_sums_add(struct column_sums *sums, const struct erasure_code *code, uint32_t first,
                     uint32_t count, const uint8_t *shards)
{
    for (size_t i = 0; i < count; i++)
        fold((quarter *)sums->of[(first + i) / code->stripes], shards + i * SHARD_BYTES);
}

bool column_sums_agree(const struct column_sums *sums, const struct erasure_code *code)
{
    size_t columns = code->data_columns, rows = code->parity_rows;
    size_t matrix_bytes = (columns + rows) * columns;
    /* ISA-L expands each coefficient into a table of 32 bytes. */
    uint8_t *matrix = malloc(matrix_bytes + rows * columns * 32);
    uint8_t expected[ERASURE_MAX_ROWS][COLUMN_SUM_BYTES], *vectors[ERASURE_MAX_COLUMNS];

    if (!matrix)
        return false;
    for (size_t i = 0; i < columns + rows; i++)
        vectors[i] = i < columns ? (uint8_t *)sums->of[i] : expected[i - columns];
    gf_gen_cauchy1_matrix(matrix, (int)(columns + rows), (int)columns);
    ec_init_tables((int)columns, (int)rows, matrix + columns * columns, matrix + matrix_bytes);
    ec_encode_data(COLUMN_SUM_BYTES, (int)columns, (int)rows, matrix + matrix_bytes, vectors,
                   vectors + columns);
    free(matrix);
    return memcmp(expected, sums->of[columns], rows * COLUMN_SUM_BYTES) == 0;
}
