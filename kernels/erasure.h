/*
 * Reed-Solomon over GF(2^8) with a Cauchy matrix, on the CPU through ISA-L.
 *
 * Shard i of the data lies in column i / stripes and stripe i % stripes. Parity shard (row, stripe)
 * is the sum of the stripe's data shards, each times the inverse of (data_columns + row) ^ column.
 * Parity is kept row after row, so that shard is number row * stripes + stripe.
 */
#ifndef SUMFS_KERNELS_ERASURE_H
#define SUMFS_KERNELS_ERASURE_H

#include <stddef.h>
#include <stdint.h>

#define SHARD_BYTES 4096

/* Of data and parity together, and of parity alone. */
#define ERASURE_MAX_COLUMNS 256
#define ERASURE_MAX_ROWS 128

struct erasure_code {
    uint32_t stripes;
    uint16_t data_columns;
    uint16_t parity_rows;
};

/* In one stripe: the data columns that are lost, and for each a parity row that stands in. */
struct erasures {
    uint32_t count;
    uint8_t columns[ERASURE_MAX_ROWS];
    uint8_t rows[ERASURE_MAX_ROWS];
};

static inline uint32_t erasure_parity_shards(const struct erasure_code *code)
{
    return code->stripes * code->parity_rows;
}

/* Adds count data shards, which begin with number first, into all of the parity. */
void erasure_encode(const struct erasure_code *code, uint32_t first, uint32_t count,
                    const uint8_t *data, uint8_t *parity);

/*
 * Rebuilds the lost shards of one stripe into rebuilt, in the order of erasures. stripe has a shard
 * for each data column, with the parity shards in the places of the lost ones. Returns 0, -ENOMEM,
 * or -EINVAL if a column or a row is named twice.
 */
int erasure_decode(const struct erasure_code *code, const struct erasures *erasures,
                   const uint8_t *stripe, uint8_t *rebuilt);

#endif
