/* Going through many rows. They are read a page at a time, so that no lock is held for long. */
#ifndef SUMFS_CATALOG_CURSOR_H
#define SUMFS_CATALOG_CURSOR_H

#include "catalog/row.h"

enum row_choice {
    ROWS_ALL,
    ROWS_ALL_STATS, /* the same with only ROW_STAT_COLUMNS, which takes half the time */
    ROWS_STALE,     /* present, and waiting for a check */
    ROWS_ABSENT,    /* missing, or suspected to be */
    ROWS_ATTENTION, /* missing, damaged or changed */
    ROWS_DUE,       /* those that cursor_open_due chose */
};

struct cursor {
    struct catalog *catalog;
    const char *scope;
    enum row_choice choice;
    struct catalog_row *page;
    size_t count, next;
    char *last_path; /* that the query has passed */
    int64_t last_rank;
    bool at_end;
};

/* The rows come in the order of their paths' bytes. */
void cursor_open(struct cursor *cursor, struct catalog *catalog, const char *scope,
                 enum row_choice choice);

/* Which files a scrub is to verify. The damaged ones always are. */
struct due_rule {
    bool only_damaged;
    int64_t verified_before_ns;
    bool wants_parity; /* so are those without it */
    int64_t began_ns;  /* none is that this run has visited already */
};

/* A file that was begun comes first, then the longest unvisited. */
void cursor_open_due(struct cursor *cursor, struct catalog *catalog, const char *scope,
                     const struct due_rule *rule);

/* Lets such a cursor go on with the names that have become due since. */
void cursor_add_due(struct cursor *cursor, const struct due_rule *rule);

/* For such a cursor. Whether this was asked before about the same file, under another name. */
bool cursor_gave_other_link(struct cursor *cursor, const struct catalog_row *row);

/* The row lasts until the next call. NULL at the end, and when the catalogue has failed. */
const struct catalog_row *cursor_next(struct cursor *cursor);

void cursor_close(struct cursor *cursor);

#endif
