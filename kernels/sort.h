/* Sorting pairs of 64-bit numbers by key. It is stable, so the CPU and the GPU give one order. */
#ifndef SUMFS_KERNELS_SORT_H
#define SUMFS_KERNELS_SORT_H

#include <stddef.h>
#include <stdint.h>

struct pairs {
    uint64_t *keys, *values;
    size_t count;
};

/* A radix sort. spare has as much room, and the two may swap their arrays. */
void sort_on_cpu(struct pairs *pairs, struct pairs *spare, unsigned threads);

static inline struct pairs pairs_slice(const struct pairs *pairs, size_t first, size_t count)
{
    return (struct pairs){pairs->keys + first, pairs->values + first, count};
}

/* One of count slices of nearly equal length. */
static inline struct pairs pairs_share(const struct pairs *pairs, unsigned index, unsigned count)
{
    size_t first = pairs->count * index / count;

    return pairs_slice(pairs, first, pairs->count * (index + 1) / count - first);
}

static inline void pairs_swap(struct pairs *pairs, struct pairs *spare)
{
    struct pairs old = *pairs;

    *pairs = pairs_slice(spare, 0, old.count);
    *spare = old;
}

#endif
