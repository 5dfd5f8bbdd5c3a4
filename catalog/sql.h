/*
 * A connection to the catalogue, for one thread, and statements on it. The first failure sticks:
 * every later statement does nothing and gives no rows, so a caller checks once, at the end.
 */
#ifndef SUMFS_CATALOG_SQL_H
#define SUMFS_CATALOG_SQL_H

#include <sqlite3.h>

#include "base/util.h"
#include "catalog/location.h"

#define CATALOG_DAMAGED (-EBADMSG)
#define SQL_KEPT_STATEMENTS 48

struct catalog {
    const struct catalog_location *location;
    sqlite3 *db;
    int error;
    char cause[160];
    uint64_t busy_since_ns, busy_limit_ns;

    struct {
        const char *text;
        sqlite3_stmt *statement;
    } kept[SQL_KEPT_STATEMENTS];
};

struct sql_value {
    int type;
    int64_t number; /* or the length of a blob */
    const void *bytes;
};

/* NULL text and an empty blob are SQL's NULL. Neither is copied. */
#define SQL_INT(value) ((struct sql_value){SQLITE_INTEGER, (int64_t)(value), NULL})
#define SQL_TEXT(text) ((struct sql_value){SQLITE_TEXT, 0, (text)})
#define SQL_BLOB(bytes, length) ((struct sql_value){SQLITE_BLOB, (int64_t)(length), (bytes)})

/*
 * Whether a path is the scope in parameter 1, or is below it. The root's scope is "". '0' is the
 * byte after '/', and a blob sorts after all text. The outer bounds let SQLite use the index.
 */
#define SQL_IN_SCOPE(path)                                                                         \
    "(" path " >= ?1 AND " path " < iif(?1 = '', x'', ?1 || '0') AND (?1 = '' OR " path            \
    " = ?1 OR " path " > ?1 || '/'))"
#define PATH_IN_SCOPE SQL_IN_SCOPE("path")
#define OLD_PATH_IN_SCOPE SQL_IN_SCOPE("old_path")

/* text is a constant: its address finds the prepared statement again. */
sqlite3_stmt *sql_bind(struct catalog *catalog, const char *text, const struct sql_value *values,
                       size_t count);

#define sql_query(catalog, text, ...)                                                              \
    sql_bind(catalog, text, (struct sql_value[]){__VA_ARGS__},                                     \
             ARRAY_LENGTH(((struct sql_value[]){__VA_ARGS__})))

/* Whether there is another row. A caller that stops before the last one calls sqlite3_reset. */
bool sql_next(struct catalog *catalog, sqlite3_stmt *statement);

/* Runs a statement. Returns the first column of its first row, or 0. */
int64_t sql_finish(struct catalog *catalog, sqlite3_stmt *statement);

#define sql_run(catalog, text, ...) sql_finish(catalog, sql_query(catalog, text, __VA_ARGS__))

/* The same without parameters. */
int64_t sql_number(struct catalog *catalog, const char *text);

/* Runs any number of statements without parameters. */
void sql_script(struct catalog *catalog, const char *text);

/* A column as text. "" for NULL. */
const char *sql_text(sqlite3_stmt *statement, int column);

/* Notes the failure, if code is one. Returns whether the connection is still good. */
bool sql_check(struct catalog *catalog, int code);

/* The same for a failure that SQLite did not see. With a NULL cause, the errno is the cause. */
void sql_fail(struct catalog *catalog, int error, const char *cause);

/* Closes the connection, which rolls back what was not committed. */
void sql_disconnect(struct catalog *catalog);

#endif
