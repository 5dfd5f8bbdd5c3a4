#include "scrub/tracker.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "catalog/cursor.h"
#include "catalog/database.h"
#include "scrub/interrupt.h"
#include "scrub/parity_wait.h"
#include "store/filesystem.h"

static const char *const command_names[] = {
    [TASK_SCAN] = "scan",
    [TASK_REPAIR] = "repair",
    [TASK_ACCEPT] = "accept",
    [TASK_SCRUB] = "scrub",
};

/* The daemon's changes come first, since they tell of what happened before ours were made. */
static void prepare_batch(void *context)
{
    struct tracker *tracker = context;

    backing_flush(&tracker->backing);
    lookup_clear(&tracker->writers_lookup);
}

static int find_file(void *context, const char *path, uint64_t *inode)
{
    struct tracker *tracker = context;

    return backing_inode(&tracker->backing, &tracker->writers_lookup, path, inode);
}

static int start_writer(struct tracker *tracker)
{
    struct writer_options options = {.location = &tracker->backing.location};

    if (backing_is_mounted(&tracker->backing)) {
        options.prepare = prepare_batch;
        options.probe = (struct probe){find_file, tracker};
    }
    return catalog_writer_start(&tracker->writer, &options);
}

static int open_catalog(struct tracker *tracker)
{
    bool scrubs = tracker->plan->task == TASK_SCRUB;
    bool writes = tracker->target->writer && !tracker->plan->shard.count;
    struct catalog *catalog = &tracker->catalog;

    tracker->lookup = backing_lookup(&tracker->backing, tracker->plan->cross_mounts);
    tracker->writers_lookup = tracker->lookup;
    tracker->encrypter.backing = &tracker->backing;
    catalog_open(catalog, &tracker->backing.location,
                 scrubs   ? CATALOG_CHECK
                 : writes ? CATALOG_CREATE
                          : CATALOG_USE);

    int error = catalog->error || !writes ? 0 : start_writer(tracker);
    if (error)
        sql_fail(catalog, error, NULL);
    return catalog->error;
}

static void free_tracker(struct tracker *tracker)
{
    catalog_close(&tracker->catalog);
    lookup_clear(&tracker->lookup);
    lookup_clear(&tracker->writers_lookup);
    path_encrypter_clear(&tracker->encrypter);
    backing_close(&tracker->backing);
    scrub_target_drop(tracker->target);
    pthread_mutex_destroy(&tracker->reading_lock);
    free(tracker);
}

static bool is_wanted(const struct plan *plan, const struct scrub_target *target)
{
    if (plan->task == TASK_COMPARE || plan->task == TASK_FORGET || plan->passphrase.no_key)
        return false;
    /* A reader needs only the witness, which a daemon looks up by itself. */
    return target->kind == TARGET_VOLUME ||
           (target->kind == TARGET_MOUNT &&
            (target->writer || plan->restores || plan->task == TASK_DUPES || plan->shard.count));
}

/* Most commands do their work without a catalogue, and other users of a volume never have one. */
static bool is_worth_telling(const struct plan *plan, int error)
{
    if (plan->task == TASK_DUPES)
        return error != -ENOENT;
    return plan_needs_catalog(plan) || (error != -EPERM && error != -EACCES && error != -ENOENT);
}

static int open_backing(struct tracker *tracker)
{
    const struct scrub_target *target = tracker->target;

    return target->kind == TARGET_MOUNT
               ? backing_open_mount(&tracker->backing, target->mount_fd, target->backing_path)
               : backing_open_volume(&tracker->backing, target->volume);
}

/*
 * A record that the daemon stored later, as it does once the parity is built, would make a shard's
 * file look changed to the import. And the import looks for the records of a shard that was killed.
 */
static void await_records(int mount_fd, bool with_parity)
{
    struct parity_wait wait = {0};
    struct control_status status;

    if (with_parity && control_get_status(mount_fd, &status) == 0)
        while (!interrupt_signal() && parity_wait_step(&wait, mount_fd, &status))
            continue;
    control_sync(mount_fd);
}

struct tracker *tracker_open(const struct plan *plan, struct scrub_target *target)
{
    struct tracker *tracker = is_wanted(plan, target) ? calloc(1, sizeof(*tracker)) : NULL;

    if (!tracker)
        return NULL;
    tracker->plan = plan;
    pthread_mutex_init(&tracker->reading_lock, NULL);
    tracker->target = scrub_target_hold(target);
    tracker->began_ns = clock_wall_ns();

    int error = open_backing(tracker);
    if (error && is_worth_telling(plan, error))
        backing_log_failure(target->volume ? target->volume->path : target->backing_path, error);
    if (!error && (plan->exports || plan->import) && target->kind == TARGET_MOUNT)
        await_records(target->mount_fd, plan->exports);
    if (!error && plan->exports && tracker->backing.location.volume->hides_names)
        log_notice("the output pairs plain names with stored ones, so keep it as secret as those");
    /* A shard needs the files' paths even so, and tracker_close tells of the failure. */
    if (!error && open_catalog(tracker) && !plan->shard.count) {
        error = tracker->catalog.error;
        if (is_worth_telling(plan, error))
            catalog_log_failure(&tracker->catalog,
                                plan_needs_catalog(plan) ? LOG_ERR : LOG_WARNING);
    }
    if (!error)
        return tracker;
    free_tracker(tracker);
    return NULL;
}

int tracker_close(struct tracker *tracker)
{
    struct catalog *catalog = &tracker->catalog;
    bool writes = tracker->writer != NULL;
    int error = catalog_writer_stop(tracker->writer);

    if (!error && (error = catalog->error) && !(writes && catalog_set_aside(catalog)) &&
        (!tracker->plan->shard.count || is_worth_telling(tracker->plan, error)))
        catalog_log_failure(catalog, plan_needs_catalog(tracker->plan) ? LOG_ERR : LOG_WARNING);
    free_tracker(tracker);
    return error;
}

void tracker_post(struct tracker *tracker, struct change change)
{
    if (!tracker->writer)
        return;
    change.actor = (struct actor){command_names[tracker->plan->task], getuid()};
    if (!change.began_ns)
        change.began_ns = tracker->began_ns;
    catalog_writer_post(tracker->writer, &change);
}

int tracker_flush(struct tracker *tracker)
{
    int error = tracker->writer ? catalog_writer_flush(tracker->writer, FLUSH_NO_LIMIT) : 0;

    return error ? error : backing_flush(&tracker->backing);
}

void tracker_renew_paths(struct tracker *tracker, const char *scope)
{
    struct path_encrypter encrypter = {.backing = &tracker->backing};
    const struct catalog_row *row;
    struct cursor cursor;

    if (!volume_shows_names(tracker->backing.location.volume))
        return;
    cursor_open(&cursor, &tracker->catalog, scope, ROWS_ABSENT);
    while ((row = cursor_next(&cursor))) {
        char *path = stored_path_renew(&encrypter, row->path);

        if (path)
            tracker_post(
                tracker,
                (struct change){.kind = CHANGE_REENCRYPTED, .path = path, .old_path = row->path});
        free(path);
    }
    cursor_close(&cursor);
    path_encrypter_clear(&encrypter);
}

void tracker_settle(struct tracker *tracker, const char *scope)
{
    /* After the flush, a file that went through the mount has no row left to be missed. */
    int error = tracker_flush(tracker);

    if (!error) {
        tracker_renew_paths(tracker, scope);
        tracker_post(tracker, (struct change){.kind = CHANGE_WALK_ENDED, .path = scope});
        error = tracker_flush(tracker);
    }
    if (error)
        sql_fail(&tracker->catalog, error, NULL);
}

struct tracked_file *tracker_follow(struct tracker *tracker, const char *path,
                                    const struct catalog_row *row)
{
    struct tracked_file *tracked = malloc(sizeof(*tracked) + strlen(path) + 1);

    if (!tracked)
        return NULL;
    *tracked = (struct tracked_file){.tracker = tracker, .has_row = row != NULL};
    stpcpy(tracked->path, path);
    if (row) {
        tracked->row = *row;
        tracked->row.path = tracked->path;
    }
    if (!tracker_takes_results(tracker))
        return tracked;
    tracked->began_ns = clock_wall_ns();
    /* A mount has inode numbers of its own. Otherwise the job's threads share this work. */
    if (backing_is_mounted(&tracker->backing))
        backing_stat(&tracker->backing, &tracker->lookup, path, row, &tracked->stat);
    else if (tracker->plan->cross_mounts && lookup_parent(&tracker->lookup, path) == 0)
        tracked->stat.mount_bytes = (unsigned)tracker->lookup.mount_bytes;
    return tracked;
}

struct tracked_file *tracker_follow_path(struct tracker *tracker, const char *path)
{
    struct catalog_row row;
    bool has_row = !tracker_defers_rows(tracker) && row_load(&tracker->catalog, path, &row);

    return tracker_follow(tracker, path, has_row ? &row : NULL);
}

void tracked_found(struct tracked_file *tracked, int fd, const struct stat *st)
{
    if (!tracked || !tracker_takes_results(tracked->tracker) ||
        backing_is_mounted(&tracked->tracker->backing))
        return;

    const struct catalog_location *location = &tracked->tracker->backing.location;
    tracked->stat.inode = filesystem_file_number(fd, st, location->volume->device);
    tracked->stat.links = (unsigned)st->st_nlink;
    tracked->stat.mtime_ns = (int64_t)clock_ns(st->st_mtim);
    tracked->stat.ctime_ns = (int64_t)clock_ns(st->st_ctim);
    /* Without a pass, an encrypted file's size is only known from its row. */
    tracked->stat.size =
        location->encrypted && tracked->has_row ? tracked->row.stat.size : (uint64_t)st->st_size;
}

void tracked_load_row(struct tracked_file *tracked)
{
    if (!tracked || !tracker_defers_rows(tracked->tracker))
        return;
    pthread_mutex_lock(&tracked->tracker->reading_lock);
    tracked->has_row = row_load(&tracked->tracker->catalog, tracked->path, &tracked->row);
    pthread_mutex_unlock(&tracked->tracker->reading_lock);
}

struct witness tracked_witness(const struct tracked_file *tracked)
{
    if (!tracked || !tracked->has_row)
        return (struct witness){0};
    return row_witness(&tracked->row, &tracked->tracker->backing.location);
}

static struct change change_of(const struct tracked_file *tracked, enum change_kind kind)
{
    return (struct change){
        .kind = kind, .path = tracked->path, .began_ns = tracked->began_ns, .stat = tracked->stat};
}

/* A scan of a tree that has not changed should write nothing. */
static bool is_news(const struct tracked_file *tracked, const struct change *change)
{
    const struct catalog_row *row = &tracked->row;
    const struct finding *finding = &change->finding;

    if (change->kind == CHANGE_FOUND)
        return change->stat.inode &&
               findings_stat_is_news(tracked->has_row ? row : NULL, &change->stat);
    if (change->kind == CHANGE_FAILED)
        return true;
    return !tracked->has_row || row->stale || findings_stat_is_news(row, &change->stat) ||
           finding->depth != DEPTH_RECORD || finding->remedy || finding->status != row->status ||
           (finding->parity && row->parity != (finding->parity == PARITY_PRESENT)) ||
           ((finding->algs & DIGEST_STRONG) &&
            !(row->digest.length && (DIGEST_BIT(row->digest.alg) & DIGEST_STRONG)));
}

/* Only a digest that came with the file spoke against it, and scan --changed has overruled that. */
static bool is_taken_in(const struct tracked_file *tracked, const struct finding *finding)
{
    return tracked->tracker->plan->take_changed && tracked->has_row &&
           row_is_damaged(&tracked->row) && !tracked->row.digest.length &&
           finding->depth == DEPTH_CONTENT && finding->status == STATUS_OK && !finding->remedy;
}

static struct change change_of_check(const struct tracked_file *tracked,
                                     const struct observation *observation)
{
    struct change change = change_of(tracked, CHANGE_CHECKED);

    change.finding = observation->finding;
    if (is_taken_in(tracked, &change.finding))
        change.finding.remedy = REMEDY_ACCEPTED;
    change.finding.remedy_is_logged |=
        change.finding.remedy == REMEDY_HEALED && backing_is_mounted(&tracked->tracker->backing);
    change.stat.size = observation->size;
    change.stat.mtime_ns = observation->mtime_ns;
    return change;
}

void tracked_post(const struct tracked_file *tracked, const struct observation *observation)
{
    if (!tracked)
        return;

    struct change change = change_of_check(tracked, observation);
    if (is_news(tracked, &change))
        tracker_post(tracked->tracker, change);
}

void tracked_post_progress(const struct tracked_file *tracked, const struct pass_result *result,
                           struct resume_point resume)
{
    struct change change = change_of(tracked, CHANGE_PROGRESS);

    change.stat.size = result->size;
    change.stat.mtime_ns = (int64_t)clock_ns(result->mtime);
    change.resume = resume;
    tracker_post(tracked->tracker, change);
}

static struct change change_of_result(const struct tracked_file *tracked,
                                      const struct file_result *result)
{
    bool failed = result->error || result->skipped == SKIP_BUSY || result->skipped == SKIP_TOO_LONG;

    if (result->observed)
        return change_of_check(tracked, &result->observation);
    if (result->error || result->skipped || result->status != STATUS_UNREADABLE)
        return change_of(tracked, tracked->tracker->plan->task == TASK_SCRUB && failed
                                      ? CHANGE_FAILED
                                      : CHANGE_FOUND);

    /* It had no pass, and may not even have been found. */
    const struct file_stat *stat =
        tracked->stat.inode || !tracked->has_row ? &tracked->stat : &tracked->row.stat;
    return change_of_check(tracked, &(struct observation){.finding = {.status = STATUS_UNREADABLE,
                                                                      .depth = DEPTH_DISK},
                                                          .size = stat->size,
                                                          .mtime_ns = stat->mtime_ns});
}

struct shard_check tracked_export(const struct tracked_file *tracked,
                                  const struct file_result *result)
{
    struct change change = change_of_result(tracked, result);
    struct shard_check check = {
        .path = tracked->path,
        .stat = change.stat,
        .damaged_ns =
            tracked->has_row && row_is_damaged(&tracked->row) ? tracked->row.damaged_ns : 0,
        .has_finding = change.kind == CHANGE_CHECKED,
        .depth = change.finding.depth,
        .parity = change.finding.parity,
        .accepted = change.finding.remedy == REMEDY_ACCEPTED,
        .by_record = change.finding.by_record,
        /* So that the import gets a digest of the algorithm that it can compare. */
        .digest = tracked->row.digest,
    };

    stored_digest_set(&check.digest, &tracked->tracker->backing.location, change.finding.algs,
                      &change.finding.digests);
    return check;
}

void tracked_end(struct tracked_file *tracked, const struct file_result *result)
{
    if (tracked && tracked->tracker->writer) {
        struct change change = change_of_result(tracked, result);

        if (is_news(tracked, &change))
            tracker_post(tracked->tracker, change);
    }
    free(tracked);
}
