/* The csums of a file's blocks, for those who compare blocks with one another. */
#ifndef SUMFS_CACHE_CSUMS_H
#define SUMFS_CACHE_CSUMS_H

#include "cache/file.h"

#define CSUMS_MAX_BLOCKS 1000

/* Of consecutive blocks. */
struct block_csums {
    uint64_t first;
    unsigned count; /* 0 at the end of the file */
    unsigned block_shift;
    uint64_t bytes_read; /* for blocks that the record does not know */
    uint64_t at[CSUMS_MAX_BLOCKS];
};

/* Gives some from this block on, and passes over holes to do so. It stores nothing. */
int csums_get(struct file *file, uint64_t from, struct block_csums *out);

#endif
