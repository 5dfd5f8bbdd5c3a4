#include "scrub/dupes/dupes.h"

#include "base/log.h"
#include "scrub/dupes/blocks.h"
#include "scrub/dupes/groups.h"

void dupes_run(struct scrub_ctx *ctx)
{
    struct dupe_files files;
    struct reflinker reflinker = {.ctx = ctx};
    struct reflinker *wanted = ctx->plan->dupes.reflink ? &reflinker : NULL;

    dupe_files_gather(&files, ctx);
    ctx->dupes.files = files.count;

    int error = scrub_is_stopped(ctx)     ? 0
                : ctx->plan->dupes.blocks ? blocks_report(&files, wanted)
                                          : groups_report(&files, wanted);
    if (error) {
        log_errno(error, "cannot compare the files");
        ctx->errors++;
    }
    reflinker_end(&reflinker);
    dupe_files_free(&files);
}
