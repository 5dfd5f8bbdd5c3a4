/* Rebuilds the lost shards of some stripes, whose other shards lie anywhere in memory. */
#ifndef SUMFS_PARITY_SOLVER_H
#define SUMFS_PARITY_SOLVER_H

#include "batch/batcher.h"

#define SOLVER_MAX_STRIPES 16

struct stripe_system {
    struct erasures erasures;                   /* with none, there is nothing to do */
    const uint8_t *shards[ERASURE_MAX_COLUMNS]; /* as erasure_decode takes them */
    uint8_t *rebuilt[ERASURE_MAX_ROWS];         /* where each lost one goes */
};

int solver_run_here(const struct erasure_code *code, const struct stripe_system *systems,
                    size_t count);

/* The same in batches, which it waits for. */
int solver_run_batched(struct batcher *batcher, const struct erasure_code *code,
                       const struct stripe_system *systems, size_t count);

#endif
