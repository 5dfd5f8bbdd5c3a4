/* Goes through a scope's rows in step with a walk, and so finds the files that are gone. */
#ifndef SUMFS_SCRUB_MERGE_H
#define SUMFS_SCRUB_MERGE_H

#include "catalog/cursor.h"
#include "scrub/scope.h"
#include "scrub/stored_path.h"

struct merge {
    /* Set by the caller. With a NULL absent, the rows that the walk leaves out are ignored. */
    struct scope *scope;
    struct catalog *catalog;
    const struct filter *filter;
    bool cross_mounts;
    enum row_choice rows; /* ROWS_ALL or ROWS_ALL_STATS */
    void (*absent)(void *context, const struct catalog_row *row);
    /* Once for each directory whose filesystem is not mounted. */
    void (*not_mounted)(void *context, const char *shown);
    void *context;

    char *path; /* as catalogued, of the file that was met last; NULL after path_error */
    int path_error;
    struct path_encrypter encrypter;
    struct lookup lookup;

    struct cursor cursor;
    const struct catalog_row *next;
    struct catalog_row met;
    char *furthest; /* the rows before it are passed */
    char *spared;   /* the directory that was last passed over */
};

void merge_begin(struct merge *merge);

/* Takes a path as the walk shows it. Sets merge->path, and returns its row, or NULL. */
const struct catalog_row *merge_meet(struct merge *merge, const char *shown);

/* The walk could not list this directory, so what is in it must not be taken for lost. */
void merge_spare(struct merge *merge, const char *shown);

/* finished says that the walk got to its end. */
void merge_end(struct merge *merge, bool finished);

#endif
