/* Has the kernel share equal extents. It compares the bytes itself, so this changes no content. */
#ifndef SUMFS_SCRUB_DUPES_REFLINK_H
#define SUMFS_SCRUB_DUPES_REFLINK_H

#include "scrub/dupes/files.h"

/* The two backing files that were used last. */
struct reflink_end {
    const struct dupe_file *file;
    int fd; /* or a negative errno, which was reported */
};

/* It begins with only ctx set, and is for the thread that submits, while no job runs. */
struct reflinker {
    struct scrub_ctx *ctx;
    struct reflink_end original, copy;
    struct map refused;   /* the devices that cannot share, which was reported */
    uint64_t apart_bytes; /* of copies whose original is on another filesystem */
};

struct file_place {
    const struct dupe_file *file;
    uint64_t offset;
};

/* These report their failures, and add to the totals. */
void reflink_range(struct reflinker *reflinker, struct file_place original, struct file_place copy,
                   uint64_t length);
void reflink_files(struct reflinker *reflinker, struct dupe_file *const *equal, size_t count);

void reflinker_end(struct reflinker *reflinker);

#endif
