#include "catalog/names.h"

#include <string.h>

void names_remove(struct catalog *catalog, const struct change *change)
{
    struct catalog_row row;

    /* Only this row: files that are missing from a directory stay missing when it is removed. */
    if (!row_load(catalog, change->path, &row))
        return;
    if (change->kind == CHANGE_LOSS_ACCEPTED)
        change_add_event(catalog, change, "accepted", &row);
    else if (row.status != STATUS_NEW)
        change_add_event(catalog, change, "removed", &row);
    sql_run(catalog, "DELETE FROM files WHERE path = ?", SQL_TEXT(change->path));
}

/*
 * A walk that ran during the call may have added rows at either name, for files from before it or
 * from after it. The next walk adds them again where they belong.
 */
static void drop_rows_added_meanwhile(struct catalog *catalog, const char *scope, int64_t began_ns)
{
    sql_run(catalog, "DELETE FROM files WHERE " PATH_IN_SCOPE " AND added_ns BETWEEN ?2 AND ?3",
            SQL_TEXT(scope), SQL_INT(began_ns), SQL_INT(clock_wall_ns()));
}

/* Such a walk may also have taken the files for absent. Returns whether there were any rows. */
static bool move_rows(struct catalog *catalog, const char *from, const char *to)
{
    sql_run(catalog,
            "UPDATE OR REPLACE files SET path = ?2 || substr(CAST(path AS BLOB), ?3 + 1),"
            "  mount_bytes = iif(mount_bytes >= ?3, mount_bytes - ?3 + ?4, mount_bytes),"
            "  absent_ns = iif(missing, absent_ns, 0)"
            " WHERE " PATH_IN_SCOPE,
            SQL_TEXT(from), SQL_TEXT(to), SQL_INT(strlen(from)), SQL_INT(strlen(to)));
    return !catalog->error && sqlite3_changes(catalog->db) > 0;
}

static void add_move_event(struct catalog *catalog, const struct change *change)
{
    struct catalog_row row;

    change_add_event(catalog, change, "moved", row_load(catalog, change->path, &row) ? &row : NULL);
}

void names_rename(struct catalog *catalog, const struct change *change)
{
    drop_rows_added_meanwhile(catalog, change->old_path, change->began_ns);
    if (move_rows(catalog, change->old_path, change->path)) {
        add_move_event(catalog, change);
        return;
    }
    /* That is how editors save. The old digest must not speak against the new content. */
    sql_run(catalog,
            "UPDATE files SET status = iif(status = 'new', status, 'unverified'), stale = true,"
            "  mtime_ns = -1, parity = false, verified_ns = 0,"
            "  visited_ns = max(visited_ns, iif(resume_offset, resume_ns, 0)), resume_offset = 0"
            " WHERE path = ?",
            SQL_TEXT(change->path));
}

void names_exchange(struct catalog *catalog, const struct change *change)
{
    static const char spare[] = "/"; /* no path begins so */
    struct change reverse = *change;

    reverse.path = change->old_path;
    reverse.old_path = change->path;
    drop_rows_added_meanwhile(catalog, change->old_path, change->began_ns);
    drop_rows_added_meanwhile(catalog, change->path, change->began_ns);
    move_rows(catalog, change->path, spare);
    if (move_rows(catalog, change->old_path, change->path))
        add_move_event(catalog, change);
    if (move_rows(catalog, spare, change->old_path))
        add_move_event(catalog, &reverse);
}

/* If a file has been met under the new path, it has taken the old one's place. */
void names_reencrypt(struct catalog *catalog, const struct change *change)
{
    sql_run(catalog, "UPDATE OR IGNORE files SET path = ? WHERE path = ?", SQL_TEXT(change->path),
            SQL_TEXT(change->old_path));
    sql_run(catalog, "DELETE FROM files WHERE path = ?", SQL_TEXT(change->old_path));
}

char *names_find_child(struct catalog *catalog, const char *directory)
{
    sqlite3_stmt *statement = sql_query(
        catalog,
        "SELECT path FROM files WHERE " PATH_IN_SCOPE " AND path <> ?1"
        " UNION ALL SELECT path FROM events WHERE " PATH_IN_SCOPE " AND path <> ?1"
        " UNION ALL SELECT old_path FROM events WHERE " OLD_PATH_IN_SCOPE " AND old_path <> ?1",
        SQL_TEXT(directory));
    const char *path = sql_next(catalog, statement) ? sql_text(statement, 0) : "";
    const char *name = path + strnlen(path, strlen(directory) + (*directory != '\0'));
    char *child = *name ? strndup(name, strcspn(name, "/")) : NULL;

    sqlite3_reset(statement);
    return child;
}
