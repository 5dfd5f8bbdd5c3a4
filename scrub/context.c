#include "scrub/context.h"

#include <stdlib.h>

#include "catalog/losses.h"
#include "scrub/interrupt.h"

bool scrub_is_stopped(const struct scrub_ctx *ctx)
{
    return interrupt_signal() || ctx->targets.broken;
}

unsigned scrub_target_flags(const struct plan *plan)
{
    if (plan->task == TASK_COMPARE || plan->task == TASK_LIST || plan->task == TASK_DUPES)
        return TARGET_OPTIONAL;
    if (plan->dry_run)
        return plan->list ? TARGET_OPTIONAL : 0;
    return plan->task == TASK_VERIFY ? 0 : TARGET_WRITE;
}

int scrub_start_pool(struct scrub_ctx *ctx)
{
    struct pool *pool = ctx->pool;
    int error = pool ? 0 : pool_open(&pool, ctx->plan->threads, ctx->plan->small_file_threads);

    if (!error)
        ctx->pool = pool;
    return error;
}

void scrub_submit(struct scrub_ctx *ctx, const struct candidate *candidate)
{
    struct scrub_job *job = scrub_job_new(&ctx->worker, candidate);

    if (job)
        pool_submit(ctx->pool, job);
}

void scrub_drain(struct scrub_ctx *ctx)
{
    if (ctx->pool)
        pool_drain(ctx->pool);
}

void scrub_track(struct scrub_ctx *ctx, struct scrub_target *target)
{
    if (ctx->tracked == target)
        return;
    scrub_end_tracking(ctx);
    ctx->tracked = scrub_target_hold(target);
    ctx->tracker = tracker_open(ctx->plan, target);
    target->keeps_orphans |= !ctx->tracker;
}

void scrub_end_tracking(struct scrub_ctx *ctx)
{
    struct scrub_target *target = ctx->tracked;
    struct tracker *tracker = ctx->tracker;

    if (tracker) {
        scrub_drain(ctx);
        target->keeps_orphans |=
            target->gc && (tracker_flush(tracker) || losses_outstanding(&tracker->catalog));

        bool failed = tracker_close(tracker) < 0;
        target->keeps_orphans |= failed;
        ctx->errors += failed && plan_needs_catalog(ctx->plan);
    }
    scrub_target_drop(target);
    free(ctx->last.catalog_path);
    ctx->last.catalog_path = NULL;
    ctx->tracked = NULL;
    ctx->tracker = NULL;
}

bool scrub_shares_catalog(const struct scrub_ctx *ctx, const struct scrub_target *target)
{
    const struct scrub_target *owner = ctx->tracked;

    return target == owner ||
           (owner && owner->kind == TARGET_VOLUME && target->kind == TARGET_VOLUME &&
            !volume_key(owner->volume) && !volume_key(target->volume));
}
