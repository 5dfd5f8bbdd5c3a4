#include "kernels/erasure.h"

#include <errno.h>
#include <isa-l/erasure_code.h>
#include <stdlib.h>

#include "base/util.h"

/* ISA-L expands each coefficient into a table of this size. */
#define TABLE_BYTES 32

/* What gf_gen_cauchy1_matrix puts there. */
static uint8_t coefficient(const struct erasure_code *code, unsigned row, unsigned column)
{
    return gf_inv((uint8_t)((code->data_columns + row) ^ column));
}

void erasure_encode(const struct erasure_code *code, uint32_t first, uint32_t count,
                    const uint8_t *data, uint8_t *parity)
{
    uint8_t coefficients[ERASURE_MAX_ROWS], tables[ERASURE_MAX_ROWS * TABLE_BYTES];
    uint8_t *rows[ERASURE_MAX_ROWS];

    while (count) {
        uint32_t column = first / code->stripes, stripe = first % code->stripes;
        uint32_t shards = (uint32_t)min_u64(count, code->stripes - stripe);

        for (unsigned row = 0; row < code->parity_rows; row++) {
            coefficients[row] = coefficient(code, row, column);
            rows[row] = parity + ((size_t)row * code->stripes + stripe) * SHARD_BYTES;
        }
        ec_init_tables(1, code->parity_rows, coefficients, tables);
        ec_encode_data_update((int)shards * SHARD_BYTES, 1, code->parity_rows, 0, tables,
                              (uint8_t *)data, rows);
        first += shards;
        count -= shards;
        data += (size_t)shards * SHARD_BYTES;
    }
}

struct solver {
    uint8_t system[ERASURE_MAX_ROWS * ERASURE_MAX_ROWS];
    uint8_t inverse[ERASURE_MAX_ROWS * ERASURE_MAX_ROWS];
    uint8_t weights[ERASURE_MAX_ROWS * ERASURE_MAX_COLUMNS]; /* of each shard, in each lost one */
    uint8_t tables[];
};

static int solve(const struct erasure_code *code, const struct erasures *erasures,
                 struct solver *solver)
{
    size_t lost = erasures->count, columns = code->data_columns;

    for (size_t i = 0; i < lost; i++)
        for (size_t j = 0; j < lost; j++)
            solver->system[i * lost + j] =
                coefficient(code, erasures->rows[i], erasures->columns[j]);
    if (gf_invert_matrix(solver->system, solver->inverse, (int)lost) != 0)
        return -EINVAL;
    for (size_t j = 0; j < lost; j++) {
        const uint8_t *inverse = solver->inverse + j * lost;
        uint8_t *weights = solver->weights + j * columns;

        memset(weights, 0, columns);
        for (size_t i = 0; i < lost; i++)
            for (unsigned column = 0; column < columns; column++)
                weights[column] ^= gf_mul(inverse[i], coefficient(code, erasures->rows[i], column));
        for (size_t i = 0; i < lost; i++)
            weights[erasures->columns[i]] = inverse[i];
    }
    return 0;
}

int erasure_decode(const struct erasure_code *code, const struct erasures *erasures,
                   const uint8_t *stripe, uint8_t *rebuilt)
{
    size_t lost = erasures->count, columns = code->data_columns;
    struct solver *solver = malloc(sizeof(*solver) + lost * columns * TABLE_BYTES);
    int error = solver ? solve(code, erasures, solver) : -ENOMEM;

    if (!error) {
        uint8_t *sources[ERASURE_MAX_COLUMNS], *targets[ERASURE_MAX_ROWS];

        for (size_t column = 0; column < columns; column++)
            sources[column] = (uint8_t *)stripe + column * SHARD_BYTES;
        for (size_t j = 0; j < lost; j++)
            targets[j] = rebuilt + j * SHARD_BYTES;
        ec_init_tables((int)columns, (int)lost, solver->weights, solver->tables);
        ec_encode_data(SHARD_BYTES, (int)columns, (int)lost, solver->tables, sources, targets);
    }
    free(solver);
    return error;
}
