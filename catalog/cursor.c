#include "catalog/cursor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define PAGE_ROWS 1024

/* From parameter 2 on. The plus keeps SQLite from starting each page at the start of the scope. */
#define IN_PAGE                                                                                    \
    " WHERE path >= ?2 AND path < iif(?1 = '', x'', ?1 || '0') AND " SQL_IN_SCOPE("+path")
#define ROWS_OF(index, condition)                                                                  \
    "SELECT " ROW_COLUMNS " FROM files INDEXED BY " index IN_PAGE " AND " condition " ORDER BY "   \
    "path"

static const char *const queries[] = {
    [ROWS_ALL] = "SELECT " ROW_COLUMNS " FROM files" IN_PAGE " ORDER BY path",
    [ROWS_ALL_STATS] = "SELECT " ROW_STAT_COLUMNS " FROM files" IN_PAGE " ORDER BY path",
    [ROWS_STALE] = ROWS_OF("stale_files", "stale AND absent_ns = 0"),
    [ROWS_ABSENT] = ROWS_OF("absent_files", "absent_ns > 0"),
    [ROWS_ATTENTION] =
        ROWS_OF("troubled_files", "(missing OR status IN ('corrupt', 'unreadable', 'changed'))"),
    [ROWS_DUE] = "SELECT " ROW_COLUMNS ", due.rowid FROM due CROSS JOIN files ON path = name"
                 " WHERE due.rowid > ? AND absent_ns = 0 ORDER BY due.rowid",
};

void cursor_open(struct cursor *cursor, struct catalog *catalog, const char *scope,
                 enum row_choice choice)
{
    *cursor = (struct cursor){.catalog = catalog, .scope = scope, .choice = choice};
    cursor->page = calloc(PAGE_ROWS, sizeof *cursor->page);
    if (!cursor->page)
        sql_fail(catalog, -ENOMEM, NULL);
}

void cursor_add_due(struct cursor *cursor, const struct due_rule *rule)
{
    /* A time in the future came from a wrong clock, and counts as never. */
    static const char choose[] =
        "INSERT INTO due SELECT path FROM files AS file WHERE " PATH_IN_SCOPE
        " AND absent_ns = 0 AND visited_ns NOT BETWEEN ?6 AND ?4"
        " AND (status IN ('corrupt', 'unreadable') OR (NOT ?3 AND"
        "  (verified_ns < ?2 OR verified_ns > ?4 OR resume_offset OR stale"
        "   OR (?5 AND NOT parity)))) AND path NOT IN (SELECT name FROM due)"
        " ORDER BY resume_offset = 0, iif(visited_ns > ?4, 0, visited_ns), path";

    sql_run(cursor->catalog, choose, SQL_TEXT(cursor->scope), SQL_INT(rule->verified_before_ns),
            SQL_INT(rule->only_damaged), SQL_INT(clock_wall_ns()), SQL_INT(rule->wants_parity),
            SQL_INT(rule->began_ns));
    cursor->at_end = false;
}

void cursor_open_due(struct cursor *cursor, struct catalog *catalog, const char *scope,
                     const struct due_rule *rule)
{
    cursor_open(cursor, catalog, scope, ROWS_DUE);
    sql_script(catalog,
               "DROP TABLE IF EXISTS temp.due; CREATE TEMP TABLE due (name TEXT);"
               "DROP TABLE IF EXISTS temp.given; CREATE TEMP TABLE given (inode, size, mtime_ns,"
               " PRIMARY KEY (inode, size, mtime_ns)) WITHOUT ROWID");
    cursor_add_due(cursor, rule);
}

bool cursor_gave_other_link(struct cursor *cursor, const struct catalog_row *row)
{
    return row->stat.links > 1 &&
           !sql_run(cursor->catalog, "INSERT OR IGNORE INTO given VALUES (?, ?, ?) RETURNING true",
                    SQL_INT(row->stat.inode), SQL_INT(row->stat.size), SQL_INT(row->stat.mtime_ns));
}

static void empty_page(struct cursor *cursor)
{
    for (size_t i = 0; i < cursor->count; i++)
        free((char *)cursor->page[i].path);
    cursor->count = cursor->next = 0;
}

/* Returns whether the row is one that the cursor has not given yet. */
static bool is_further(struct cursor *cursor, sqlite3_stmt *statement, const char *path)
{
    if (cursor->choice == ROWS_DUE) {
        cursor->last_rank = sqlite3_column_int64(statement, sqlite3_column_count(statement) - 1);
        return true;
    }

    const char *last = cursor->count ? cursor->page[cursor->count - 1].path : cursor->last_path;
    int order = last ? strcmp(path, last) : 1;
    if (order < 0 || (order == 0 && cursor->count))
        sql_fail(cursor->catalog, CATALOG_DAMAGED, "its files are out of order");
    return order > 0;
}

static void fill_page(struct cursor *cursor)
{
    struct catalog *catalog = cursor->catalog;
    const char *query = queries[cursor->choice];
    const char *from = cursor->last_path ? cursor->last_path : cursor->scope;
    sqlite3_stmt *statement =
        cursor->choice == ROWS_DUE
            ? sql_query(catalog, query, SQL_INT(cursor->last_rank))
            : sql_query(catalog, query, SQL_TEXT(cursor->scope), SQL_TEXT(from));

    while (cursor->count < PAGE_ROWS && sql_next(catalog, statement)) {
        struct catalog_row *row = &cursor->page[cursor->count];

        (cursor->choice == ROWS_ALL_STATS ? row_read_stat : row_read)(catalog, statement, row);
        if (!is_further(cursor, statement, row->path))
            continue;
        row->path = strdup(row->path);
        if (row->path)
            cursor->count++;
        else
            sql_fail(catalog, -ENOMEM, NULL);
    }
    sqlite3_reset(statement);
    cursor->at_end = cursor->count < PAGE_ROWS;
}

const struct catalog_row *cursor_next(struct cursor *cursor)
{
    if (cursor->next == cursor->count && !cursor->at_end) {
        if (cursor->count) {
            free(cursor->last_path);
            cursor->last_path = (char *)cursor->page[--cursor->count].path;
        }
        empty_page(cursor);
        fill_page(cursor);
    }
    if (cursor->catalog->error || cursor->next == cursor->count)
        return NULL;
    return &cursor->page[cursor->next++];
}

void cursor_close(struct cursor *cursor)
{
    empty_page(cursor);
    free(cursor->page);
    free(cursor->last_path);
    *cursor = (struct cursor){.at_end = true};
}
