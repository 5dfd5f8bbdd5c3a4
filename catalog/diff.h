/* The differences between a tree and the catalogue, gathered in temporary tables. */
#ifndef SUMFS_CATALOG_DIFF_H
#define SUMFS_CATALOG_DIFF_H

#include "catalog/row.h"

enum difference {
    DIFFERENCE_ADDED,
    DIFFERENCE_REMOVED,
    DIFFERENCE_CHANGED,
    DIFFERENCE_MOVED,
    DIFFERENCES,
};

struct diff_visitor {
    /* Gives the digests in a file's record, and returns their algorithms. */
    unsigned (*recorded)(void *context, const char *path, struct digests *digests);
    /* old_path is NULL but for a move. */
    void (*visit)(void *context, enum difference difference, const char *path,
                  const char *old_path);
    void *context;
};

void diff_begin(struct catalog *catalog);

/* row is NULL for a file that has none, and stat for a row that has no file. */
void diff_note(struct catalog *catalog, const char *path, const struct catalog_row *row,
               const struct file_stat *stat);

/* Finds the moves, and visits all differences in the order of their paths. */
void diff_finish(struct catalog *catalog, const struct diff_visitor *visitor);

#endif
