/*
 * A check of parity that the GPU has computed, which nothing else would look at before it is
 * needed.
 *
 * The code is linear and works byte by byte. So if each column is folded into a few bytes by XOR,
 * the folded parity columns must be the parity of the folded data columns.
 */
#ifndef SUMFS_PARITY_COLUMN_SUMS_H
#define SUMFS_PARITY_COLUMN_SUMS_H

#include <stdbool.h>

#include "kernels/erasure.h"

#define COLUMN_SUM_BYTES 64

/* Starts as zeros. */
struct column_sums {
    uint8_t of[ERASURE_MAX_COLUMNS][COLUMN_SUM_BYTES]; /* the data columns, then the parity rows */
};

/* Adds count shards. first counts the places of the data columns, and then those of the parity. */
void column_sums_add(struct column_sums *sums, const struct erasure_code *code, uint32_t first,
                     uint32_t count, const uint8_t *shards);

/* Also false when out of memory. */
bool column_sums_agree(const struct column_sums *sums, const struct erasure_code *code);

#endif
