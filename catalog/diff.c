#include "catalog/diff.h"

#include <string.h>

#include "catalog/moves.h"

void diff_begin(struct catalog *catalog)
{
    moves_begin(catalog);
    sql_script(catalog, "CREATE TEMP TABLE changed (path TEXT PRIMARY KEY) WITHOUT ROWID");
}

void diff_note(struct catalog *catalog, const char *path, const struct catalog_row *row,
               const struct file_stat *stat)
{
    if (!row)
        sql_run(catalog, "REPLACE INTO came VALUES (?, ?, ?, ?, NULL, NULL, false, 0)",
                SQL_TEXT(path), SQL_INT(stat->inode), SQL_INT(stat->size), SQL_INT(stat->mtime_ns));
    else if (!stat)
        sql_run(catalog,
                "REPLACE INTO gone SELECT path, inode, size, mtime_ns, algorithm,"
                " fingerprint(algorithm, digest), 1, 0 FROM files WHERE path = ?",
                SQL_TEXT(path));
    else if (!row_describes(row, stat))
        sql_run(catalog, "REPLACE INTO changed VALUES (?)", SQL_TEXT(path));
}

/* A file that was copied and deleted has a new inode, but may have brought its record along. */
static void read_records(struct catalog *catalog, const struct diff_visitor *visitor)
{
    sqlite3_stmt *statement =
        sql_bind(catalog,
                 "SELECT path, sizes.algorithm FROM came JOIN"
                 " (SELECT size, min(algorithm) AS algorithm FROM gone WHERE content NOT NULL"
                 "   AND path NOT IN (SELECT old FROM moves) GROUP BY size) AS sizes USING (size)"
                 " WHERE path NOT IN (SELECT new FROM moves)",
                 NULL, 0);

    while (sql_next(catalog, statement)) {
        const char *path = sql_text(statement, 0), *name = sql_text(statement, 1);
        int alg = digest_by_name(name, strlen(name));
        struct stored_digest stored = {0};
        struct digests digests;
        unsigned algs = visitor->recorded(visitor->context, path, &digests);

        if (alg < 0 || !(algs & DIGEST_BIT(alg)))
            continue;
        stored_digest_set(&stored, catalog->location, DIGEST_BIT(alg), &digests);
        sql_run(catalog, "UPDATE came SET content = fingerprint(?, ?) WHERE path = ?",
                SQL_DIGEST(&stored), SQL_TEXT(path));
    }
}

void diff_finish(struct catalog *catalog, const struct diff_visitor *visitor)
{
    moves_pair_by_inode(catalog);
    read_records(catalog, visitor);
    moves_pair_by_digest(catalog);

    sqlite3_stmt *statement =
        sql_query(catalog,
                  "SELECT ?, path, NULL FROM came WHERE path NOT IN (SELECT new FROM moves)"
                  " UNION ALL SELECT ?, path, NULL FROM gone"
                  "  WHERE path NOT IN (SELECT old FROM moves)"
                  " UNION ALL SELECT ?, path, NULL FROM changed"
                  " UNION ALL SELECT ?, new, old FROM moves ORDER BY 2",
                  SQL_INT(DIFFERENCE_ADDED), SQL_INT(DIFFERENCE_REMOVED),
                  SQL_INT(DIFFERENCE_CHANGED), SQL_INT(DIFFERENCE_MOVED));
    while (sql_next(catalog, statement))
        visitor->visit(visitor->context, (enum difference)sqlite3_column_int(statement, 0),
                       sql_text(statement, 1), (const char *)sqlite3_column_text(statement, 2));
}
