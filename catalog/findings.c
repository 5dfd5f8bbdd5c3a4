#include "catalog/findings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "store/filesystem.h"
#include "store/hidden/entry_names.h"

static const char *const remedy_events[] = {
    [REMEDY_HEALED] = "healed",
    [REMEDY_REPAIRED] = "repaired",
    [REMEDY_ACCEPTED] = "accepted",
};

bool findings_stat_is_news(const struct catalog_row *row, const struct file_stat *stat)
{
    return !row || row->absent_ns || row->stat.inode != stat->inode ||
           row->stat.links != stat->links || row->stat.mount_bytes != stat->mount_bytes ||
           (!row->stale && !row_describes(row, stat));
}

static void take_stat(const struct catalog *catalog, struct catalog_row *row,
                      const struct file_stat *stat)
{
    /* Another inode is another place on the disk, which no one has verified. */
    bool is_elsewhere = stat->inode && row->stat.inode && row->stat.inode != stat->inode &&
                        filesystem_keeps_inode_numbers(catalog->location->volume->root_fd);

    if (is_elsewhere)
        row->verified_ns = 0;
    /* A file that keeps changing has had its turn, or no other would ever get one. */
    if (row->resume.offset && (is_elsewhere || !row_describes(row, stat))) {
        row->visited_ns = row->resume.started_ns;
        row->resume.offset = 0;
    }
    if (row->absent_ns || !row_describes(row, stat))
        row->stale = true;
    if (stat->inode) {
        row->stat.inode = stat->inode;
        row->stat.links = stat->links;
        row->stat.mount_bytes = stat->mount_bytes;
    }
    row->absent_ns = 0;
}

enum likeness {
    CONTENT_SAME,
    CONTENT_MAY_DIFFER, /* only the mtime does, and no digest can tell */
    CONTENT_DIFFERS,
};

/* Whether the finding is about the row's content. */
static enum likeness compare_content(const struct catalog *catalog, const struct catalog_row *row,
                                     const struct change *change)
{
    struct digests known;
    unsigned common =
        stored_digest_get(&row->digest, catalog->location, &known) & change->finding.algs;

    if (common)
        return digests_differ(&known, &change->finding.digests, common) ? CONTENT_DIFFERS
                                                                        : CONTENT_SAME;
    if (row->stat.size != change->stat.size)
        return CONTENT_DIFFERS;
    return row_describes(row, &change->stat) ? CONTENT_SAME : CONTENT_MAY_DIFFER;
}

/*
 * A complete record does not show that damage is gone, and neither does a check that began before
 * the damage was met. A new mtime does not either: touch sets one.
 */
static bool ends_damage(const struct catalog_row *row, const struct change *change,
                        enum likeness likeness)
{
    const struct finding *finding = &change->finding;

    if (finding->remedy && finding->depth != DEPTH_RECORD)
        return true;
    if (finding->depth == DEPTH_DISK &&
        (row->damaged_ns < change->began_ns || row->damaged_ns > clock_wall_ns()))
        return true;
    return !row_describes(row, &change->stat) &&
           (finding->depth != DEPTH_RECORD || (likeness == CONTENT_DIFFERS && finding->algs));
}

/* The file has a record, so the row now describes that. */
static void take_content(struct catalog *catalog, struct catalog_row *row,
                         const struct change *change, bool differs)
{
    if (differs) {
        row->verified_ns = 0;
        row->parity = false;
    }
    if (differs || change->finding.algs)
        stored_digest_set(&row->digest, catalog->location, change->finding.algs,
                          &change->finding.digests);
    row->stat.size = change->stat.size;
    row->stat.mtime_ns = change->stat.mtime_ns;
}

/* Each of these three returns the event that the finding is, or NULL. */
static const char *take_sound(struct catalog *catalog, struct catalog_row *row,
                              const struct change *change)
{
    const struct finding *finding = &change->finding;
    enum likeness likeness = compare_content(catalog, row, change);
    bool differs = likeness != CONTENT_SAME;
    bool was_new = row->status == STATUS_NEW, was_changed = row->status == STATUS_CHANGED;
    bool repaired = row_is_damaged(row) && ends_damage(row, change, likeness);

    /* Only a survey of the parity shows that it is whole again. */
    bool stays =
        row->status == STATUS_UNPROTECTED && !differs && finding->parity == PARITY_NOT_SEEN;
    if ((repaired || !row_is_damaged(row)) && !stays)
        row->status = finding->status;
    take_content(catalog, row, change, differs);
    if (finding->parity != PARITY_NOT_SEEN)
        row->parity = finding->parity == PARITY_PRESENT;
    if (finding->depth == DEPTH_DISK && !row_is_damaged(row) && row->status != STATUS_UNVERIFIED)
        row->verified_ns = change->began_ns;

    if (was_new)
        return "added";
    if (finding->remedy)
        return NULL;
    if (differs)
        return was_changed ? "accepted" : "changed";
    return repaired ? "repaired" : NULL;
}

static const char *take_damaged(struct catalog *catalog, struct catalog_row *row,
                                const struct change *change, bool was_missing)
{
    bool is_news = row->status != change->finding.status;
    /* A report without a digest must not wipe the one that exposed a bad copy. */
    bool is_witness = (was_missing || row_is_damaged(row)) && row->digest.length &&
                      !change->finding.algs && !change->finding.by_record &&
                      (row->stat.size == change->stat.size ||
                       row_describes(row, &(struct file_stat){row->stat.size,
                                                              .mtime_ns = change->stat.mtime_ns}));

    if (!is_witness)
        take_content(catalog, row, change, compare_content(catalog, row, change) != CONTENT_SAME);
    /* Another mtime would later pass for an edit that has ended the damage. */
    row->stat.mtime_ns = change->stat.mtime_ns;
    row->damaged_ns = clock_wall_ns();
    row->status = change->finding.status;
    return is_news ? status_name(row->status) : NULL;
}

/* The row goes on describing what was recorded, and an edit puts no damage right. */
static const char *take_changed(struct catalog_row *row)
{
    if (row->status == STATUS_CHANGED || row_is_damaged(row))
        return NULL;
    row->status = STATUS_CHANGED;
    row->parity = false;
    return "changed";
}

static const char *take_status(struct catalog *catalog, struct catalog_row *row,
                               const struct change *change, bool was_missing)
{
    switch (change->finding.status) {
    case STATUS_CORRUPT:
    case STATUS_UNREADABLE:
        return take_damaged(catalog, row, change, was_missing);
    case STATUS_CHANGED:
        return take_changed(row);
    case STATUS_NEW:
        return NULL;
    default:
        return take_sound(catalog, row, change);
    }
}

/* A time in the future came from a wrong clock. */
static bool was_visited_since(const struct catalog_row *row, const struct change *change)
{
    return row->visited_ns > change->began_ns && row->visited_ns <= clock_wall_ns();
}

static int64_t visit_time(const struct catalog_row *row, const struct change *change)
{
    if (!change->imported)
        return clock_wall_ns();
    return was_visited_since(row, change) ? row->visited_ns : change->began_ns;
}

static void take_finding(struct catalog *catalog, struct catalog_row *row,
                         const struct change *change, bool was_missing)
{
    const struct finding *finding = &change->finding;
    const char *event = take_status(catalog, row, change, was_missing);

    if (event && !(was_missing && finding->remedy))
        change_add_event(catalog, change, event, row);
    if (finding->remedy && !finding->remedy_is_logged)
        change_add_event(catalog, change, remedy_events[finding->remedy], row);
    row->stale = finding->status == STATUS_NEW;
    if (finding->depth == DEPTH_DISK) {
        row->visited_ns = visit_time(row, change);
        row->resume.offset = 0;
    }
}

/*
 * A name that is new, or has only now heard of an edit, or not yet of the latest damage, must not
 * talk the others out of their damage. Only a reading of the disk may, and not a shard's, which may
 * be older.
 */
static void learn_from_other_links(struct catalog *catalog, const struct catalog_row *row,
                                   const struct change *change, bool was_behind)
{
    bool unread = change->finding.depth != DEPTH_DISK && !change->finding.remedy;

    sql_run(
        catalog,
        "UPDATE files AS this SET verified_ns = max(this.verified_ns, other.verified_ns),"
        "  status = iif(other.status IN ('corrupt', 'unreadable') AND (?3 OR NOT this.visited_ns),"
        "   other.status, this.status), visited_ns = max(this.visited_ns, other.visited_ns),"
        "  damaged_ns = max(this.damaged_ns, other.damaged_ns)"
        " FROM (SELECT * FROM files INDEXED BY linked_files WHERE links > 1 AND inode = ?2"
        "  AND path != ?1 AND absent_ns = 0 AND status != 'new' AND size = ?5 AND mtime_ns = ?6"
        "  ORDER BY damaged_ns DESC LIMIT 1) AS other"
        " WHERE this.path = ?1 AND (?4 OR other.damaged_ns > this.damaged_ns)",
        SQL_TEXT(row->path), SQL_INT(row->stat.inode), SQL_INT(change->imported || unread),
        SQL_INT(was_behind), SQL_INT(row->stat.size), SQL_INT(row->stat.mtime_ns));
}

/* A file's other names share what is known of its content, unless they await their own check. */
static void update_other_links(struct catalog *catalog, const struct catalog_row *row)
{
    sql_run(catalog,
            "UPDATE files AS other INDEXED BY linked_files SET status = this.status,"
            "  parity = this.parity, verified_ns = this.verified_ns, visited_ns = this.visited_ns,"
            "  resume_offset = this.resume_offset, resume_ns = this.resume_ns,"
            "  resume_status = this.resume_status, damaged_ns = this.damaged_ns"
            " FROM (SELECT * FROM files WHERE path = ?1) AS this"
            " WHERE other.links > 1 AND other.inode = ?2 AND other.path != ?1"
            "  AND other.size = this.size AND other.mtime_ns = this.mtime_ns"
            "  AND other.absent_ns = 0 AND other.status != 'new'",
            SQL_TEXT(row->path), SQL_INT(row->stat.inode));
}

/*
 * A name may have changed hands in the mount since the command saw it. If the file is there now,
 * within the transaction, whatever the daemon does to it next finds the row as this leaves it.
 */
static bool is_outdated(const struct change *change, const struct probe *probe)
{
    uint64_t inode = 0;

    if (!probe->find)
        return false;

    bool is_there = probe->find(probe->context, change->path, &inode) != -ENOENT;
    if (change->kind == CHANGE_ABSENT)
        return is_there;
    return !is_there || (inode && change->stat.inode && inode != change->stat.inode);
}

static bool is_draft(const struct catalog *catalog, const char *path)
{
    char *name = entry_names_show_path(catalog->location->volume, -1, basename(path), 0);
    bool draft = name && text_starts_with(name, RESTORE_DRAFT_PREFIX);

    free(name);
    return draft;
}

static bool load_or_begin(struct catalog *catalog, const struct change *change,
                          const struct probe *probe, struct catalog_row *row)
{
    if (row_load(catalog, change->path, row))
        return true;
    if (is_draft(catalog, change->path))
        return false;
    *row = (struct catalog_row){
        .path = change->path,
        .stat = change->stat,
        .status = STATUS_NEW,
        .stale = true,
        /* That is when the file was last known to have the name. */
        .added_ns = probe->find ? clock_wall_ns() : change->began_ns,
    };
    return true;
}

void findings_apply(struct catalog *catalog, const struct change *change, const struct probe *probe)
{
    struct catalog_row row;

    if (is_outdated(change, probe))
        return;
    if (change->kind == CHANGE_ABSENT) {
        sql_run(catalog, "UPDATE files SET absent_ns = ? WHERE path = ? AND absent_ns = 0",
                SQL_INT(change->began_ns), SQL_TEXT(change->path));
        return;
    }
    if (change->kind == CHANGE_FAILED) {
        sql_run(catalog, "UPDATE files SET visited_ns = ?, resume_offset = 0 WHERE path = ?",
                SQL_INT(clock_wall_ns()), SQL_TEXT(change->path));
        return;
    }
    if (!load_or_begin(catalog, change, probe, &row))
        return;
    /* A visit may have failed, so damage is never dropped for one. */
    if (change->imported && was_visited_since(&row, change) &&
        !status_is_damage(change->finding.status))
        return;

    bool was_missing = row.missing;
    bool was_behind = row.status == STATUS_NEW || !row_describes(&row, &change->stat);
    take_stat(catalog, &row, &change->stat);
    /* Another file under its name ends no loss, until a check has compared the two. */
    if (row_describes(&row, &change->stat) ||
        (change->kind == CHANGE_CHECKED && change->finding.status != STATUS_NEW))
        row.missing = false;
    if (was_missing && !row.missing && !(change->kind == CHANGE_CHECKED && change->finding.remedy))
        change_add_event(catalog, change, "added", &row);
    if (change->kind == CHANGE_CHECKED)
        take_finding(catalog, &row, change, was_missing);
    if (change->kind == CHANGE_PROGRESS && row_describes(&row, &change->stat))
        row.resume = change->resume;
    row_store(catalog, &row);
    if (row.stat.links <= 1 || change->kind == CHANGE_FOUND || row.status == STATUS_NEW)
        return;
    learn_from_other_links(catalog, &row, change, was_behind);
    update_other_links(catalog, &row);
}
