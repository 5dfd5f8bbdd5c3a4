#include "catalog/scrubs.h"

void scrubs_begin(struct catalog *catalog, const struct change *change)
{
    change_add_event(catalog, change, "scrub", NULL);
    sql_run(catalog,
            "INSERT INTO scrubs (path, started_ns, ended_ns, files, bytes, completed)"
            " VALUES (?, ?, 0, 0, 0, false)",
            SQL_TEXT(change->path), SQL_INT(change->began_ns));
}

void scrubs_end(struct catalog *catalog, const struct change *change)
{
    sql_run(catalog,
            "UPDATE scrubs SET ended_ns = ?, files = ?, bytes = ?, completed = ?"
            " WHERE started_ns = ?",
            SQL_INT(clock_wall_ns()), SQL_INT(change->scrub.files), SQL_INT(change->scrub.bytes),
            SQL_INT(change->scrub.completed), SQL_INT(change->began_ns));
}

struct scrub_record scrubs_last(struct catalog *catalog, const char *scope, bool completed)
{
    struct scrub_record record = {0};
    sqlite3_stmt *statement =
        sql_query(catalog,
                  "SELECT started_ns, ended_ns, files, bytes, completed FROM scrubs"
                  " WHERE (path IN ('', ?1) OR (?1 > path || '/' AND ?1 < path || '0'))"
                  "  AND completed >= ?2 ORDER BY rowid DESC",
                  SQL_TEXT(scope), SQL_INT(completed));

    if (sql_next(catalog, statement)) {
        record.started_ns = sqlite3_column_int64(statement, 0);
        record.ended_ns = sqlite3_column_int64(statement, 1);
        record.summary.files = (uint64_t)sqlite3_column_int64(statement, 2);
        record.summary.bytes = (uint64_t)sqlite3_column_int64(statement, 3);
        record.summary.completed = sqlite3_column_int(statement, 4);
        sqlite3_reset(statement);
    }
    return record;
}
