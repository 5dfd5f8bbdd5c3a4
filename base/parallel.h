/* One piece of work, in shares that threads do at the same time. */
#ifndef SUMFS_BASE_PARALLEL_H
#define SUMFS_BASE_PARALLEL_H

#include <stddef.h>

#define PARALLEL_MAX_SHARES 64

/* How many shares are worth their threads: from 1 to PARALLEL_MAX_SHARES. */
unsigned parallel_share_count(size_t items, size_t min_share_items, unsigned threads);

/*
 * Calls run for each element of the array, or with 0 share_bytes count times for the one. The
 * caller does any share that gets no thread.
 */
void parallel_run(void *(*run)(void *), void *shares, size_t share_bytes, unsigned count);

#endif
