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
    struct witness witness = row_witness(row, &scope->backing->location);
    char *way = backing_show(scope->backing, row->path, scope_from_folder(scope, row->path));
    char *name = backing_show(scope->backing, row->path, scope_relative(scope, row->path));
    /*
     * The walk has told of the first, and the list's turn is over. Restoring takes long, and the
     * file may have been deleted through the mount meanwhile.
     */
    bool is_due = absence != BACKING_NOT_MOUNTED &&
                  !(name && spellings_expect(&ctx->spellings, name).algs) &&
                  (backing_flush(scope->backing) != 0 ||
                   row_load(&ctx->tracker->catalog, row->path, &(struct catalog_row){0}));

    if (is_due && (!way || !name))
        scrub_worker_fail(&ctx->worker, shown, false, -ENOMEM);
    else if (is_due)
        restore_file(ctx, &(struct restoration){
                              .target = ctx->tracked,
                              .top_fd = scope->folder->fd,
                              .path = way,
                              .name = *name ? name : basename(way),
                              .shown = shown,
                              .row_path = row->path,
                              .expected = witness.claim,
                              .mtime = row->stat.mtime_ns == -1 ? NULL : &witness.mtime,
                          });
    free(way);
    free(name);
    return is_due;
}

void missing_restore(struct scrub_ctx *ctx, const char *operand)
{
    struct scope scope;

    if (visit_open_scope(ctx, &scope, operand)) {
        if (!visit_gone(ctx, &scope, restore_row) && !scope.exists)
            scrub_worker_fail(&ctx->worker, operand, false, -ENOENT);
        if (!tracker_flush(ctx->tracker))
            tracker_renew_paths(ctx->tracker, "");
    }
    scope_close(&scope);
}
