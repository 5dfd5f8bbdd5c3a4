#include "scrub/walk_tracking.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/losses.h"
#include "scrub/merge.h"

struct walk_tracking {
    struct scope scope;
    struct merge merge; /* not begun if the tracker defers rows */
    bool met_absence;
};

static void note_absent(void *context, const struct catalog_row *row)
{
    struct scrub_ctx *ctx = context;

    ctx->walk_tracking->met_absence = true;
    if (!row->absent_ns)
        tracker_post(ctx->tracker, (struct change){.kind = CHANGE_ABSENT, .path = row->path});
}

/* It is no failure of a scan, whose exit code does not depend on the catalogue. */
static void note_not_mounted(void *context, const char *shown)
{
    struct scrub_ctx *ctx = context;

    ctx->tracker->target->keeps_orphans = true;
    if (ctx->plan->restores)
        scrub_worker_fail(&ctx->worker, shown, false, BACKING_NOT_MOUNTED);
    else
        log_warning("%s: " BACKING_NOT_MOUNTED_TEXT, shown);
}

static void free_tracking(struct walk_tracking *tracking)
{
    scope_close(&tracking->scope);
    free(tracking);
}

void walk_tracking_begin(struct scrub_ctx *ctx, int fd, const char *top)
{
    const struct plan *plan = ctx->plan;
    struct tracker *tracker = ctx->tracker;
    struct walk_tracking *tracking = tracker ? calloc(1, sizeof(*tracking)) : NULL;

    if (tracking && (scope_open_directory(&tracking->scope, fd, top) ||
                     scope_place(&tracking->scope, &tracker->backing, NULL))) {
        free_tracking(tracking);
        tracking = NULL;
    }
    if (!(ctx->walk_tracking = tracking)) {
        if (tracker)
            tracker->target->keeps_orphans = true;
        return;
    }
    if (tracker_defers_rows(tracker))
        return;
    tracking->merge = (struct merge){
        .scope = &tracking->scope,
        .catalog = &tracker->catalog,
        .filter = &plan->filter,
        .cross_mounts = plan->cross_mounts,
        .absent =
            (plan->task == TASK_SCAN && !plan->shard.count) || plan->restores ? note_absent : NULL,
        .not_mounted = note_not_mounted,
        .context = ctx,
    };
    merge_begin(&tracking->merge);
}

static struct tracked_file *follow_without_row(struct tracker *tracker, const struct scope *scope,
                                               const char *shown)
{
    char *path;

    stored_path_join(&tracker->encrypter, scope->path, scope_shown_tail(scope, shown), &path);

    struct tracked_file *tracked = path ? tracker_follow(tracker, path, NULL) : NULL;
    free(path);
    return tracked;
}

struct tracked_file *walk_tracking_meet(struct scrub_ctx *ctx, const struct scrub_target *target,
                                        const char *shown)
{
    if (!ctx->walk_tracking || !scrub_shares_catalog(ctx, target))
        return NULL;
    if (tracker_defers_rows(ctx->tracker))
        return follow_without_row(ctx->tracker, &ctx->walk_tracking->scope, shown);

    struct merge *merge = &ctx->walk_tracking->merge;
    const struct catalog_row *row = merge_meet(merge, shown);
    if (!merge->path || (!row && !tracker_takes_results(ctx->tracker)))
        return NULL;
    return tracker_follow(ctx->tracker, merge->path, row);
}

void walk_tracking_spare(struct scrub_ctx *ctx, const char *shown)
{
    if (ctx->walk_tracking && !tracker_defers_rows(ctx->tracker))
        merge_spare(&ctx->walk_tracking->merge, shown);
}

static void accept_losses(struct scrub_ctx *ctx, struct scope *scope)
{
    const struct catalog_row *row;
    struct cursor cursor;
    uint64_t count = 0;

    cursor_open(&cursor, &ctx->tracker->catalog, scope->path, ROWS_ABSENT);
    while ((row = cursor_next(&cursor))) {
        if (scope_excludes(scope, &ctx->plan->filter, row->path) ||
            !scope_may_list(scope, row->path))
            continue;
        tracker_post(ctx->tracker,
                     (struct change){.kind = CHANGE_LOSS_ACCEPTED, .path = row->path});
        count++;
    }
    cursor_close(&cursor);
    if (count)
        log_warning("%s: missing files accepted as lost: %" PRIu64 "; sumfs log names them",
                    scope->shown, count);
}

void walk_tracking_end(struct scrub_ctx *ctx)
{
    struct walk_tracking *tracking = ctx->walk_tracking;

    if (!tracking)
        return;
    if (!tracker_defers_rows(ctx->tracker))
        merge_end(&tracking->merge, !scrub_is_stopped(ctx));
    /* A file that is missing elsewhere may have turned up here. */
    if (tracking->merge.absent && !scrub_is_stopped(ctx) &&
        (tracking->met_absence || losses_outstanding(&ctx->tracker->catalog))) {
        scrub_drain(ctx);
        tracker_settle(ctx->tracker, tracking->scope.path);
        if (ctx->plan->take_changed)
            accept_losses(ctx, &tracking->scope);
    }
    free_tracking(tracking);
    ctx->walk_tracking = NULL;
}
