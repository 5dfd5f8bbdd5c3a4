#include "scrub/missing.h"

#include <stdlib.h>
#include <string.h>

#include "catalog/cursor.h"
#include "scrub/restore.h"
#include "scrub/visit.h"

/* absence is -ENOENT or BACKING_NOT_MOUNTED. Returns whether it has reported the file. */
typedef bool gone_visitor(struct scrub_ctx *ctx, const struct scope *scope,
                          const struct catalog_row *row, const char *shown, int absence);

static uint64_t visit_gone(struct scrub_ctx *ctx, struct scope *scope, gone_visitor *visit)
{
    struct tracker *tracker = ctx->tracker;
    struct lookup lookup = backing_lookup(&tracker->backing, ctx->plan->cross_mounts);
    const struct catalog_row *row;
    struct cursor cursor;
    uint64_t reported = 0;

    cursor_open(&cursor, &tracker->catalog, scope->path, ROWS_ALL);
    while (!scrub_is_stopped(ctx) && (row = cursor_next(&cursor))) {
        int error = backing_stat(scope->backing, &lookup, row->path, row, &(struct file_stat){0});

        if ((error != -ENOENT && error != BACKING_NOT_MOUNTED) ||
            scope_excludes(scope, &ctx->plan->filter, row->path) ||
            !scope_may_list(scope, row->path))
            continue;

        char *shown = scope_show(scope, row->path);
        reported += visit(ctx, scope, row, shown ? shown : row->path, error);
        free(shown);
    }
    cursor_close(&cursor);
    lookup_clear(&lookup);
    return reported;
}

/* A directory above does not take in what the user has not been told of, or only unmounted. */
static bool accept_loss(struct scrub_ctx *ctx, const struct scope *scope,
                        const struct catalog_row *row, const char *shown, int absence)
{
    if (absence == BACKING_NOT_MOUNTED ? strlen(scope->path) < row->stat.mount_bytes
                                       : !row->missing && scope->exists)
        return false;
    tracker_post(ctx->tracker, (struct change){.kind = CHANGE_LOSS_ACCEPTED, .path = row->path});
    scrub_worker_report(&ctx->worker, shown, (struct file_result){.altered = true});
    return true;
}

void missing_accept(struct scrub_ctx *ctx, const char *operand)
{
    struct scope scope;

    if (visit_open_scope(ctx, &scope, operand)) {
        if (!visit_gone(ctx, &scope, accept_loss))
            scrub_worker_fail(&ctx->worker, operand, false,
                              scope.exists ? RESULT_NO_LOSSES : -ENOENT);
        ctx->errors += tracker_flush(ctx->tracker) < 0;
    }
    scope_close(&scope);
}

static bool restore_row(struct scrub_ctx *ctx, const struct scope *scope,
                        const struct catalog_row *row, const char *shown, int absence)
{
    const char *name = scope_relative(scope, row->path);
    struct witness witness = row_witness(row, &scope->backing->location);

    /* The walk has told of the first, and the list's turn is over. */
    if (absence == BACKING_NOT_MOUNTED || spellings_expect(&ctx->spellings, name).algs)
        return false;
    /* Restoring takes long, and the file may have been deleted through the mount meanwhile. */
    if (backing_flush(scope->backing) == 0 &&
        !row_load(&ctx->tracker->catalog, row->path, &(struct catalog_row){0}))
        return false;
    restore_file(ctx, &(struct restoration){
                          .target = ctx->tracked,
                          .top_fd = scope->folder->fd,
                          .path = scope_from_folder(scope, row->path),
                          .name = *name ? name : basename(row->path),
                          .shown = shown,
                          .expected = witness.claim,
                          .mtime = row->stat.mtime_ns == -1 ? NULL : &witness.mtime,
                      });
    return true;
}

void missing_restore(struct scrub_ctx *ctx, const char *operand)
{
    struct scope scope;

    if (visit_open_scope(ctx, &scope, operand) && !visit_gone(ctx, &scope, restore_row) &&
        !scope.exists)
        scrub_worker_fail(&ctx->worker, operand, false, -ENOENT);
    scope_close(&scope);
}
