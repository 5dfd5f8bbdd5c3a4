/* A buffer of pairs, and the choice of who sorts it: the GPU, whose answer is checked, or the CPU.
 */
#ifndef SUMFS_BATCH_SORTER_H
#define SUMFS_BATCH_SORTER_H

#include "batch/batcher.h"
#include "kernels/sort.h"

/* Of memory, with the room that sorting takes. */
#define SORTER_PAIR_BYTES 32

/* One thread at a time uses it. */
struct sorter {
    struct pairs pairs; /* the caller's to fill, up to the capacity; sorting moves the arrays */
    size_t capacity;
    uint64_t gpu_pairs; /* that the GPU has sorted */

    struct pairs spare;
    enum backend backend;
    unsigned threads;
    struct gpu *gpu;
    bool hangs; /* the GPU may still use it and the old arrays, so they are never freed */
};

/* Memory is resident only once it is used. Returns 0 or -ENOMEM; sorter_destroy follows either way.
 */
int sorter_init(struct sorter *sorter, size_t capacity, enum backend backend, unsigned threads);
void sorter_destroy(struct sorter *sorter);

/* Returns 0 or -ENOMEM. */
int sorter_sort(struct sorter *sorter);

#endif
