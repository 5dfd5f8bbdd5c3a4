/* What `sumfs dupes` is to do, and what it finds. */
#ifndef SUMFS_SCRUB_DUPES_PLAN_H
#define SUMFS_SCRUB_DUPES_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dupes_plan {
    uint64_t min_bytes;
    bool blocks, reflink;
    uint64_t memory_bytes; /* for sorting blocks; 0 for the default */

    /* These get the plan's context. Each is called with the most bytes first. */
    void (*report_group)(void *context, const char *const *paths, size_t count, uint64_t size);
    void (*report_sharing)(void *context, const char *path, uint64_t size, uint64_t shared_bytes);
};

struct dupes_totals {
    uint64_t files;           /* that were compared; hard links count once */
    uint64_t groups;          /* of equal files, or of equal blocks */
    uint64_t duplicates;      /* the members of those but for the first */
    uint64_t duplicate_bytes; /* and their sizes */
    uint64_t reflinked_bytes; /* or what would be, in a dry run */
    uint64_t gpu_sorted;
};

#endif
