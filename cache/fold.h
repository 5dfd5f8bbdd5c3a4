/*
 * The whole-file digests of combining algorithms, made from the table with no pass over the data.
 * They go into the record. Whatever goes wrong leaves that as it is, for a pass to look into.
 */
#ifndef SUMFS_CACHE_FOLD_H
#define SUMFS_CACHE_FOLD_H

#include "cache/internal.h"

/* No lock. Folds those of algs that it can, and does not hold up readers. Returns the bytes of
 * content that it has read, through the page cache, for blocks that lacked their values. */
uint64_t fold_on_request(struct file *file, unsigned algs, bool stores,
                         const struct cancel *cancel);

/* Exclusive. Folds the cache's algorithms, unless much is still to be hashed. */
void fold_if_quick(struct file *file);

#endif
