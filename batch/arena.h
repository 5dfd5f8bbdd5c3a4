/* Shares out a range of offsets, such as those of the accumulators on the GPU. It has no lock. */
#ifndef SUMFS_BATCH_ARENA_H
#define SUMFS_BATCH_ARENA_H

#include <stddef.h>

#include "base/list.h"

struct arena_claim {
    struct list link;
    size_t offset, bytes;
};

struct arena {
    struct list claims;  /* in the order of their offsets */
    struct list *latest; /* the search for room begins after it */
    size_t bytes;
};

void arena_init(struct arena *arena, size_t bytes);

/* Returns whether there was room. */
bool arena_claim(struct arena *arena, struct arena_claim *claim, size_t bytes);

void arena_release(struct arena *arena, struct arena_claim *claim);

#endif
