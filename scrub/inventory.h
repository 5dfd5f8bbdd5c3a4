/* Compares the backing files in a scope with their rows, and reads none of them. */
#ifndef SUMFS_SCRUB_INVENTORY_H
#define SUMFS_SCRUB_INVENTORY_H

#include "scrub/merge.h"

struct inventory {
    struct scope *scope;
    struct catalog *catalog;
    const struct filter *filter;
    bool cross_mounts;

    /* row has ROW_STAT_COLUMNS. It is NULL for a new file, and stat is for one that is gone. */
    void (*file)(void *context, const char *path, const struct catalog_row *row,
                 const struct file_stat *stat);
    /* These get paths as they are shown. The error may be BACKING_NOT_MOUNTED. */
    void (*fail)(void *context, const char *shown, int error);
    void (*skip)(void *context, const char *shown, enum skip_reason reason);
    void (*undecrypted)(void *context, const char *shown);
    void *context;
};

void inventory_take(const struct inventory *inventory);

#endif
