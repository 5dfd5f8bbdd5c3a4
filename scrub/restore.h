/* Bringing a missing file back from the copy, if that has the digest which the file had. */
#ifndef SUMFS_SCRUB_RESTORE_H
#define SUMFS_SCRUB_RESTORE_H

#include "scrub/context.h"

struct restoration {
    const struct scrub_target *target; /* that top_fd is in */
    int top_fd;
    const char *path; /* from there; missing directories are made */
    const char *name; /* within the copy, if that is a tree */
    const char *shown;
    const char *row_path; /* NULL for a file that a list names */
    struct claim expected;
    const struct timespec *mtime; /* NULL for the copy's */
};

/* Reports the file as repaired, or says why not and reports it as missing. It replaces nothing. */
void restore_file(struct scrub_ctx *ctx, const struct restoration *restoration);

#endif
