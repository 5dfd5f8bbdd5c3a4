#include "catalog/moves.h"

void moves_begin(struct catalog *catalog)
{
    sql_script(catalog,
               "CREATE TEMP TABLE IF NOT EXISTS gone (path TEXT PRIMARY KEY, inode INTEGER,"
               " size INTEGER, mtime_ns INTEGER, algorithm TEXT, content BLOB, links INTEGER,"
               " since_ns INTEGER) WITHOUT ROWID;"
               "CREATE TEMP TABLE IF NOT EXISTS came (path TEXT PRIMARY KEY, inode INTEGER,"
               " size INTEGER, mtime_ns INTEGER, algorithm TEXT, content BLOB, edited INTEGER,"
               " added_ns INTEGER) WITHOUT ROWID;"
               "CREATE TEMP TABLE IF NOT EXISTS moves (old TEXT PRIMARY KEY, new TEXT UNIQUE,"
               " same_inode INTEGER) WITHOUT ROWID;"
               "CREATE INDEX IF NOT EXISTS temp.gone_inodes ON gone (inode);"
               "CREATE INDEX IF NOT EXISTS temp.gone_contents ON gone (content, since_ns);"
               "DELETE FROM gone; DELETE FROM came; DELETE FROM moves");
}

/*
 * A new file can get a deleted one's inode number, so more must agree. One that still has its old
 * record, which no longer fits it, is no new file. A hard link that was there before is no move.
 */
void moves_pair_by_inode(struct catalog *catalog)
{
    sql_script(catalog, "INSERT OR IGNORE INTO moves SELECT gone.path, came.path, true"
                        " FROM came CROSS JOIN gone USING (inode)"
                        " WHERE (links <= 1 OR added_ns >= since_ns)"
                        "  AND (edited OR (came.size = gone.size AND came.mtime_ns = gone.mtime_ns"
                        "   AND (came.algorithm = gone.algorithm AND came.content != gone.content)"
                        "    IS NOT true))");
}

/* Files with equal content are paired in order. All empty files are equal, which shows nothing. */
void moves_pair_by_digest(struct catalog *catalog)
{
    sql_script(catalog,
               "INSERT OR IGNORE INTO moves SELECT old.path, new.path, false FROM"
               " (SELECT path, content, row_number() OVER (PARTITION BY content ORDER BY path) AS n"
               "  FROM gone WHERE size > 0 AND content NOT NULL"
               "   AND path NOT IN (SELECT old FROM moves)) AS old JOIN"
               " (SELECT path, content, row_number() OVER (PARTITION BY content ORDER BY path) AS n"
               "  FROM came WHERE NOT edited AND path NOT IN (SELECT new FROM moves)"
               "   AND added_ns >= (SELECT min(since_ns) FROM gone WHERE content = came.content))"
               " AS new USING (content, n)");
}
