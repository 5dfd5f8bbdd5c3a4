#include "scrub/import.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/coverage.h"

/* A shard's clock may be this far ahead. */
#define CLOCK_SKEW_NS (60 * (int64_t)SECOND_NS)
/* A file's time lags the clock by up to one tick of the kernel's. */
#define TICK_NS (10 * (int64_t)MILLISECOND_NS)

/* A line's file, as it is now. */
struct found_file {
    struct catalog_row row;
    struct file_stat stat;
};

static bool find(struct tracker *tracker, const char *path, struct found_file *file)
{
    return row_load(&tracker->catalog, path, &file->row) &&
           backing_stat(&tracker->backing, &tracker->lookup, path, &file->row, &file->stat) == 0;
}

static bool is_since(int64_t file_time_ns, int64_t time_ns)
{
    return file_time_ns > time_ns - TICK_NS;
}

/* Whether the shard saw this very file. A copy has the same mtime, but another ctime. */
static bool is_unchanged(const struct shard_line *line, const struct found_file *file)
{
    const struct file_stat *then = &line->check.stat, *now = &file->stat;

    if (now->mtime_ns != then->mtime_ns)
        return false;
    if (now->ctime_ns == then->ctime_ns)
        return true;
    /* A scan moves the ctime itself, with a record or with evidence. It verifies nothing. */
    if (line->attempt.command != SHARD_SCAN || now->size != then->size ||
        now->ctime_ns < then->ctime_ns || !(line->recorded || status_is_damage(line->status)))
        return false;
    /* The shard's machine may have other inode numbers. A new row has nothing to lose. */
    return now->inode == then->inode ||
           (file->row.status == STATUS_NEW && is_since(now->ctime_ns, line->attempt.started_ns));
}

/* A shard that is piped in may begin after its import, whose own checks count as the later ones. */
static int64_t check_time(const struct tracker *tracker, int64_t started_ns)
{
    return started_ns < tracker->began_ns ? started_ns : tracker->began_ns - 1;
}

static void post(struct tracker *tracker, const struct shard_line *line,
                 const struct found_file *file)
{
    const struct shard_check *check = &line->check;
    struct change change = {
        .kind = CHANGE_CHECKED,
        .path = file->row.path,
        .imported = true,
        .began_ns = check_time(tracker, line->attempt.started_ns),
        .stat = file->stat,
        .finding = {.status = line->status,
                    .depth = check->depth,
                    .parity = check->parity,
                    .by_record = check->by_record},
    };

    change.stat.size = check->stat.size;
    change.stat.mtime_ns = check->stat.mtime_ns;
    change.finding.algs =
        stored_digest_get(&check->digest, &tracker->backing.location, &change.finding.digests);
    /* Else the next scrub would take it for a file that it has failed to record. */
    if (line->status == STATUS_NEW)
        change.finding.depth = DEPTH_RECORD;
    if (check->accepted && row_is_damaged(&file->row))
        change.finding.remedy = REMEDY_ACCEPTED;
    tracker_post(tracker, change);
}

/* Damage is posted unless a later check has cleared it. Any doubt is settled by reading. */
static enum coverage take_damage(struct tracker *tracker, const struct shard_line *line,
                                 const struct found_file *file)
{
    const struct catalog_row *row = &file->row;
    bool unchanged = is_unchanged(line, file);
    bool cleared = !row_is_damaged(row) && row->verified_ns > line->attempt.started_ns;
    /* The inode is not asked, since a copy that has taken the file's place has its damage too. */
    bool knows_no_better = row->status == STATUS_NEW || row_describes(row, &line->check.stat) ||
                           (row->stale && row->stat.mtime_ns <= line->check.stat.mtime_ns);

    if (!cleared && (unchanged || knows_no_better))
        post(tracker, line, file);
    return unchanged && !cleared ? COVERAGE_CHECKED : COVERAGE_DOUBTED;
}

static bool is_from_the_future(struct import *import, const struct shard_attempt *attempt)
{
    if (attempt->started_ns - CLOCK_SKEW_NS < clock_wall_ns())
        return false;
    if (!import->told_of_clock)
        log_error("shard %u/%u began in the future, so it verifies nothing; set the clocks right",
                  attempt->shard.number, attempt->shard.count);
    import->told_of_clock = true;
    import->whole = false;
    return true;
}

/* A scan prints its line before the group commit, which a kill prevents. */
static bool has_lost_record(struct tracker *tracker, const struct shard_line *line,
                            const struct found_file *file)
{
    return line->recorded && !backing_has_record(&tracker->lookup, file->row.path,
                                                 line->check.parity == PARITY_PRESENT);
}

static enum coverage take_sound(struct import *import, const struct shard_line *line,
                                const struct found_file *file)
{
    /* No clock is asked whether the check came after the damage, since two may disagree. */
    bool damaged_since =
        row_is_damaged(&file->row) && file->row.damaged_ns != line->check.damaged_ns;

    if (is_from_the_future(import, &line->attempt) || !is_unchanged(line, file) ||
        has_lost_record(import->ctx->tracker, line, file))
        return COVERAGE_OUTDATED;
    if (line->check.has_finding && !damaged_since)
        post(import->ctx->tracker, line, file);
    return COVERAGE_CHECKED;
}

static void report(struct import *import, const char *shown, struct file_result result)
{
    scrub_worker_report(&import->ctx->worker, shown, result);
}

static void take_check(struct import *import, const struct shard_line *line)
{
    struct tracker *tracker = import->ctx->tracker;
    const struct shard_check *check = &line->check;
    bool is_damage = check->has_finding && status_is_damage(line->status);
    struct found_file file;
    bool found = find(tracker, check->path, &file);
    char *renamed = NULL;

    if (!found || (file.stat.inode != check->stat.inode && !is_unchanged(line, &file)))
        renamed = coverage_find_renamed(&tracker->catalog, &check->stat);
    if (renamed && path_in_scope(renamed, import->scope->path))
        found = find(tracker, renamed, &file);
    if (found) {
        coverage_set(&tracker->catalog, file.row.path,
                     is_damage ? take_damage(tracker, line, &file)
                               : take_sound(import, line, &file),
                     line->attempt.started_ns);
    } else if (is_damage) {
        log_warning("%s was %s when its shard checked it, and is not there now; if it has moved, "
                    "verify it",
                    line->path, status_name(line->status));
        report(import, line->path, (struct file_result){.status = STATUS_UNVERIFIED});
    }
    free(renamed);
}

static void take_file(struct import *import, const struct shard_line *line)
{
    const struct shard_check *check = &line->check;
    bool in_scope = check->path && path_in_scope(check->path, import->scope->path);

    if (in_scope)
        take_check(import, line);
    /* Such as a listed file that is missing. The catalogue has no place for it. */
    if (status_is_damage(line->status) && !(in_scope && check->has_finding))
        report(import, line->path, (struct file_result){.status = line->status});
}

void import_take_lines(struct import *import)
{
    struct scrub_ctx *ctx = import->ctx;
    struct shard_source *source = ctx->plan->import;
    struct catalog *catalog = &ctx->tracker->catalog;
    struct shard_line line;

    import->whole = true;
    coverage_begin(catalog);
    for (int got;
         !scrub_is_stopped(ctx) && !catalog->error && (got = source->next(source, &line));) {
        if (got > 0 && shard_set_add(&import->shards, &line) < 0)
            sql_fail(catalog, -ENOMEM, NULL);
        if (got > 0 && line.has_status)
            take_file(import, &line);
        import->whole &= got > 0;
    }
    import->whole &= !scrub_is_stopped(ctx) && !catalog->error &&
                     shard_set_judge(&import->shards, ctx->tracker, import->scope->path);
}

static void report_row(struct import *import, const struct catalog_row *row,
                       struct file_result result)
{
    char *shown = scope_show(import->scope, row->path);

    report(import, shown ? shown : row->path, result);
    free(shown);
}

/* A new link or name moves only the ctime, and can make every shard leave a file to another. */
static bool was_out_of_reach(const struct file_stat *stat, enum coverage coverage,
                             int64_t started_ns)
{
    return is_since(stat->ctime_ns, started_ns) &&
           (coverage == COVERAGE_OUTDATED || is_since(stat->mtime_ns, started_ns) ||
            is_since(stat->birth_ns, started_ns));
}

static enum skip_reason explain_omission(struct import *import, const struct catalog_row *row,
                                         enum coverage coverage)
{
    struct tracker *tracker = import->ctx->tracker;
    struct file_stat stat;
    int error = backing_stat(&tracker->backing, &tracker->lookup, row->path, row, &stat);

    /* The inventory has told of what is behind a mount point, or cannot be reached. */
    if (error)
        return error == -ENOENT ? SKIP_VANISHED : SKIP_ASKED;
    if (was_out_of_reach(&stat, coverage, import->shards.summary.started_ns)) {
        import->changed++;
        return SKIP_CHANGED_SINCE;
    }
    if (!import->uncovered++)
        import->first_uncovered = scope_show(import->scope, row->path);
    return SKIP_ASKED;
}

bool import_account_for(struct import *import, const struct catalog_row *row)
{
    enum coverage coverage =
        coverage_get(&import->ctx->tracker->catalog, row->path, import->shards.summary.started_ns);
    /* A file that has lost its record keeps its status in the row. */
    struct file_result result = {.status = row->stale ? STATUS_NEW : row->status};

    import->checked += coverage == COVERAGE_CHECKED;
    if (coverage == COVERAGE_DOUBTED)
        return true;
    if (coverage != COVERAGE_CHECKED)
        result.skipped = import->whole ? explain_omission(import, row, coverage) : SKIP_ASKED;
    result.not_read =
        result.status == STATUS_OK &&
        row->verified_ns < check_time(import->ctx->tracker, import->shards.summary.started_ns);
    if (!row_is_damaged(row) && row->status != STATUS_CHANGED)
        report_row(import, row, result);
    return false;
}

struct scrub_summary import_end(struct import *import)
{
    struct scrub_ctx *ctx = import->ctx;
    struct scrub_summary summary = import->shards.summary;
    bool mostly_changed = import->changed > import->checked;

    if (import->uncovered)
        log_error("no shard has checked %" PRIu64 " of the files, such as %s. If they were moved "
                  "or linked since the shards began, run the shards again. Otherwise the shards "
                  "are of another tree or volume, or had other options",
                  import->uncovered, import->first_uncovered ? import->first_uncovered : "?");
    else if (mostly_changed)
        log_error("most files in %s are not as the shards saw them. If they have changed since, "
                  "run the shards again. Otherwise the shards are of another volume",
                  import->scope->shown);
    summary.unfinished =
        !import->whole || import->uncovered || mostly_changed || scrub_is_stopped(ctx);
    summary.completed = !summary.unfinished && import->shards.first.command == SHARD_VERIFY;
    ctx->errors += summary.unfinished;
    ctx->imported = (struct import_totals){import->shards.first.shard.count,
                                           import->shards.unfinished, !summary.unfinished,
                                           import->shards.repeated ? summary.started_ns : 0};
    shard_set_destroy(&import->shards);
    free(import->first_uncovered);
    return summary;
}
