#include "catalog/schema.h"

#include <errno.h>

/* Step N leads from version N to the next. A released step never changes. */
static const char *const steps[] = {
    "CREATE TABLE files (\n"
    "  path TEXT PRIMARY KEY, size INTEGER, mtime_ns INTEGER, status TEXT, missing INTEGER,\n"
    "  stale INTEGER, parity INTEGER, verified_ns INTEGER, inode INTEGER, links INTEGER,\n"
    "  mount_bytes INTEGER, absent_ns INTEGER, algorithm TEXT, digest BLOB, added_ns INTEGER,\n"
    "  visited_ns INTEGER, damaged_ns INTEGER, resume_offset INTEGER, resume_ns INTEGER,\n"
    "  resume_status TEXT\n"
    ") WITHOUT ROWID;"
    "CREATE INDEX linked_files ON files (inode) WHERE links > 1;"
    "CREATE INDEX absent_files ON files (path) WHERE absent_ns > 0;"
    "CREATE INDEX stale_files ON files (path) WHERE stale;"
    "CREATE INDEX troubled_files ON files (path)\n"
    "  WHERE missing OR status IN ('corrupt', 'unreadable', 'changed');"
    "CREATE TABLE events (\n"
    "  time_ns INTEGER, event TEXT, path TEXT, old_path TEXT, algorithm TEXT, digest BLOB,\n"
    "  command TEXT, uid INTEGER\n"
    ");"
    "CREATE INDEX healed_events ON events (path, time_ns) WHERE event = 'healed';"
    "CREATE TABLE scrubs (\n"
    "  path TEXT, started_ns INTEGER, ended_ns INTEGER, files INTEGER, bytes INTEGER,\n"
    "  completed INTEGER\n"
    ");"
    "PRAGMA user_version = 1",
};

#define SCHEMA_VERSION ((int64_t)ARRAY_LENGTH(steps))

static const char every_column[] =
    "SELECT f.path, size, mtime_ns, status, missing, stale, parity, verified_ns, inode, links,"
    " mount_bytes, absent_ns, f.algorithm, f.digest, added_ns, visited_ns, damaged_ns,"
    " resume_offset, resume_ns, resume_status, time_ns, event, e.path, old_path, e.algorithm,"
    " e.digest, command, uid, s.path, started_ns, ended_ns, files, bytes, completed"
    " FROM files f, events e, scrubs s LIMIT 0";

static int64_t version_of(struct catalog *catalog)
{
    return sql_number(catalog, "PRAGMA user_version");
}

bool schema_is_empty(struct catalog *catalog)
{
    return sql_number(catalog, "SELECT count(*) = 0 FROM sqlite_schema");
}

void schema_migrate(struct catalog *catalog)
{
    int64_t version = version_of(catalog);

    if (version > SCHEMA_VERSION)
        sql_fail(catalog, -EPROTONOSUPPORT, "a later release of sumfs wrote it");
    if (version < SCHEMA_VERSION) {
        /* Another process may get there first. */
        sql_script(catalog, "BEGIN IMMEDIATE");
        version = version_of(catalog);
        if (version < 0 || (version == 0 && !schema_is_empty(catalog)))
            sql_fail(catalog, CATALOG_DAMAGED, "it has no valid version");
        for (; version < SCHEMA_VERSION && !catalog->error; version++)
            sql_script(catalog, steps[version]);
        sql_script(catalog, "COMMIT");
    }
    if (!catalog->error &&
        sqlite3_exec(catalog->db, every_column, NULL, NULL, NULL) == SQLITE_ERROR)
        sql_fail(catalog, CATALOG_DAMAGED, sqlite3_errmsg(catalog->db));
}
