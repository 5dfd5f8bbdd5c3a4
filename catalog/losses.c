#include "catalog/losses.h"

#include "catalog/moves.h"

#define INSERT_EVENTS                                                                              \
    "INSERT INTO events (time_ns, event, path, old_path, algorithm, digest, command, uid)"

bool losses_outstanding(struct catalog *catalog)
{
    return sql_number(catalog, "SELECT EXISTS (SELECT * FROM files WHERE absent_ns > 0)");
}

/* A file may have left the scope of the walk, or have come from outside it. */
static void find_moves(struct catalog *catalog)
{
    moves_begin(catalog);
    sql_script(catalog,
               "INSERT INTO gone SELECT path, inode, size, mtime_ns, algorithm,"
               "  fingerprint(algorithm, digest), links, absent_ns FROM files WHERE absent_ns > 0;"
               "INSERT INTO came SELECT path, inode, size, mtime_ns, algorithm,"
               "  fingerprint(algorithm, digest), status = 'changed' AND digest IS NULL, added_ns"
               " FROM files WHERE absent_ns = 0 AND (inode IN (SELECT inode FROM gone)"
               "  OR (added_ns >= (SELECT min(since_ns) FROM gone)"
               "   AND size IN (SELECT size FROM gone)))");
    /* One file that was moved over another is a loss, which a move would hide. */
    sql_script(catalog, "DELETE FROM came WHERE added_ns < (SELECT min(since_ns) FROM gone)"
                        " AND path IN (SELECT path FROM events WHERE event = 'changed'"
                        "  AND time_ns >= (SELECT min(since_ns) FROM gone))");
    moves_pair_by_inode(catalog);
    moves_pair_by_digest(catalog);
}

/* The same inode is the same place on the disk, so what was known of it holds. A copy is not. */
static const char inherit[] =
    "UPDATE files AS new SET"
    "  status = iif(new.status IN ('corrupt', 'unreadable'), new.status,"
    "   iif(new.status = 'new' OR old.status IN ('corrupt', 'unreadable', 'unprotected'),"
    "    old.status, new.status)),"
    "  size = old.size, mtime_ns = old.mtime_ns, parity = max(new.parity, old.parity),"
    "  algorithm = ifnull(new.algorithm, old.algorithm), digest = ifnull(new.digest, old.digest),"
    "  verified_ns = max(new.verified_ns, old.verified_ns),"
    "  visited_ns = max(new.visited_ns, old.visited_ns), resume_offset = old.resume_offset,"
    "  resume_ns = old.resume_ns, resume_status = old.resume_status,"
    "  damaged_ns = max(new.damaged_ns, old.damaged_ns)"
    " FROM moves JOIN files AS old ON old.path = moves.old"
    " WHERE new.path = moves.new AND same_inode";

/* A copy has the damage too, until a check shows otherwise, and so has each hard link. */
static const char inherit_damage[] =
    "UPDATE files AS new SET status = old.status, damaged_ns = old.damaged_ns"
    " FROM moves JOIN files AS old ON old.path = moves.old"
    " WHERE new.path = moves.new AND NOT same_inode AND new.verified_ns = 0"
    "  AND old.status IN ('corrupt', 'unreadable');"
    "UPDATE files AS link INDEXED BY linked_files"
    " SET status = old.status, damaged_ns = old.damaged_ns"
    " FROM moves JOIN files AS old ON old.path = moves.old JOIN files AS new ON new.path = "
    "moves.new"
    " WHERE link.links > 1 AND link.inode = new.inode AND link.absent_ns = 0 AND same_inode"
    "  AND old.status IN ('corrupt', 'unreadable')";

static void apply_moves(struct catalog *catalog, const struct change *change)
{
    if (!sql_number(catalog, "SELECT EXISTS (SELECT * FROM moves)"))
        return;
    /* The walk took each of them for a new file. */
    sql_script(catalog, "DELETE FROM events WHERE event = 'added' AND time_ns >="
                        " (SELECT added_ns FROM moves JOIN came ON came.path = new"
                        "  WHERE new = events.path)");
    sql_run(catalog,
            INSERT_EVENTS " SELECT ?, 'moved', new, old, algorithm, digest, ?, ?"
                          " FROM moves JOIN files ON path = old ORDER BY new",
            SQL_INT(clock_wall_ns()), SQL_TEXT(change->actor.command), SQL_INT(change->actor.uid));
    sql_script(catalog, inherit);
    sql_script(catalog, inherit_damage);
    sql_script(catalog, "UPDATE files SET added_ns = (SELECT old.added_ns FROM moves"
                        "  JOIN files AS old ON old.path = moves.old WHERE new = files.path)"
                        " WHERE path IN (SELECT new FROM moves);"
                        "DELETE FROM files WHERE path IN (SELECT old FROM moves)");
}

void losses_settle(struct catalog *catalog, const struct change *change)
{
    if (!losses_outstanding(catalog))
        return;
    find_moves(catalog);
    apply_moves(catalog, change);
    sql_run(catalog,
            INSERT_EVENTS " SELECT ?2, 'missing', path, NULL, algorithm, digest, ?3, ?4 FROM files"
                          " WHERE absent_ns > 0 AND NOT missing AND " PATH_IN_SCOPE,
            SQL_TEXT(change->path), SQL_INT(clock_wall_ns()), SQL_TEXT(change->actor.command),
            SQL_INT(change->actor.uid));
    sql_run(catalog,
            "UPDATE files SET missing = true"
            " WHERE absent_ns > 0 AND NOT missing AND " PATH_IN_SCOPE,
            SQL_TEXT(change->path));
}

bool losses_accepted_since(struct catalog *catalog, int64_t since_ns)
{
    /* Events are in the order of their times, so this reads only the recent ones. */
    return sql_run(catalog,
                   "SELECT time_ns >= ?1 FROM events WHERE event = 'accepted' OR time_ns < ?1"
                   " ORDER BY rowid DESC",
                   SQL_INT(since_ns));
}
