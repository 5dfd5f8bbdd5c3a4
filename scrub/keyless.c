#include "scrub/keyless.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/log.h"
#include "parity/keyless.h"
#include "scrub/interrupt.h"

static enum status status_of(const struct keyless_result *result, bool healed)
{
    if (result->may_be_newer)
        return STATUS_UNVERIFIED;
    if (result->damage.count && !healed)
        return result->unreadable ? STATUS_UNREADABLE : STATUS_CORRUPT;
    if (result->unchecked)
        return STATUS_UNVERIFIED;
    if (result->parity_damaged)
        return STATUS_UNPROTECTED;
    return healed && !result->used_copy ? STATUS_HEALED : STATUS_OK;
}

static void explain(const struct repair_job *job, const struct keyless_result *result,
                    const char *copy_problem)
{
    struct io_path path = io_path(job->file->inode.fd);

    if (result->may_be_newer)
        log_warning("%s may be newer than its record and its parity, as in a backup "
                    "taken during a write; only the key can tell, so it is left alone",
                    path.text);
    else if (job->plan->task == TASK_REPAIR && result->damage.count && !result->repairable)
        log_error("cannot heal all of %s without the key: it has more damage than its parity "
                  "covers, has grown, or is empty; %s%s",
                  path.text,
                  !job->plan->copy ? "name a backup with --from"
                  : copy_problem   ? "the copy is of no use: "
                                   : "the copy lacks those very pages",
                  copy_problem ? copy_problem : "");
    else if (result->unchecked && !result->damage.count)
        log_warning("%s cannot be checked in full without the key: it lacks current parity, or "
                    "was found to differ from a list",
                    path.text);
}

int keyless_examine(const struct repair_job *job, struct file_result *outcome, uint64_t *bytes_read)
{
    const struct plan *plan = job->plan;
    struct scrub_file *file = job->file;
    struct copy_file copy = {.fd = -1};
    int copy_error = plan->copy ? copy_file_open(&copy, job->source, file->target, job->name) : 0;
    struct keyless_request request = {
        .volume = file->target->volume,
        .batcher = file->target->batcher,
        .inode = file->inode,
        .copy_fd = copy.fd,
        .heals = plan->task == TASK_REPAIR && !plan->dry_run,
        .cached = plan->cached,
        .cancel = &interrupt_cancel,
    };
    struct keyless_result result;
    int error = keyless_check(&request, &result);

    io_close(copy.fd);
    if (error)
        return error;
    explain(job, &result, copy_error ? copy_strerror(copy_error) : NULL);

    bool damaged = result.damage.count && !result.may_be_newer;
    outcome->altered = damaged && result.repairable && plan->task == TASK_REPAIR;
    outcome->status = status_of(&result, outcome->altered && request.heals);
    outcome->repairable = result.repairable && status_is_damage(outcome->status);
    if (damaged && (outcome->damage = malloc(sizeof(*outcome->damage))))
        *outcome->damage = result.damage;
    *bytes_read = result.bytes_read;
    return 0;
}
