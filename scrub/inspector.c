#include "scrub/inspector.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "scrub/interrupt.h"
#include "scrub/shatag.h"
#include "scrub/sweep.h"

struct job {
    struct pool_job pooled;
    struct inspector *inspector;
    struct ticket *ticket;
    struct site *site;
    struct folder *folder; /* until the job starts */
    struct subject subject;
    struct expectation expectation;
    size_t base_bytes;
    bool foreign, tagged;
    char name[];
};

static struct finding finding_of_error(const struct plan *plan, bool listed, int error)
{
    bool gone = error == -ENOENT || error == -ENOTDIR || error == -ESTALE;

    if (error == -EIO)
        return (struct finding){.status = STATUS_UNREADABLE};
    if (gone && listed)
        return (struct finding){.status = STATUS_MISSING, .skipped = plan->ignore_missing};
    return (struct finding){.error = error};
}

/* Whether an error says no more than that a walk met a tree in use. */
static bool is_harmless(const struct job *job, int error)
{
    enum task task = job->inspector->plan->task;

    if (error == -EINTR)
        return true;
    if (job->ticket->listed || task == TASK_ACCEPT)
        return false;
    /* A list that lacks a file must say so. */
    return error == -ENOENT || error == -ESTALE || error == -EXDEV ||
           (error == -EBUSY && task != TASK_LIST);
}

static void release(struct job *job)
{
    subject_close(&job->subject);
    site_drop(job->site);
    free(job);
}

static void conclude(struct job *job, int error)
{
    struct findings *findings = &job->inspector->findings;
    struct ticket *ticket = job->ticket;

    if (!error && ticket->listed && ticket->finding.differs && findings->plan->task == TASK_SCAN)
        error = findings_reject(findings, job->subject.inode.key);
    if (error) {
        free(ticket->finding.damage);
        ticket->finding = is_harmless(job, error)
                              ? (struct finding){.skipped = true}
                              : finding_of_error(findings->plan, ticket->listed, error);
    }
    release(job);
    findings_hand_in(findings, ticket);
}

static void mark_unexpected(struct job *job)
{
    struct finding *finding = &job->ticket->finding;

    finding->status = STATUS_CORRUPT;
    finding->differs = !job->tagged          ? "the manifest"
                       : job->ticket->listed ? "the manifest or its cshatag tag"
                                             : "its cshatag tag";
}

static void take_result(struct job *job, struct pass_result result)
{
    struct inspector *inspector = job->inspector;
    struct finding *finding = &job->ticket->finding;
    enum task task = inspector->plan->task;

    finding->altered = result.recorded || (task == TASK_ACCEPT && result.status == STATUS_OK);
    if (task == TASK_REPAIR && status_is_damage(result.status)) {
        repair_file(&job->subject, &inspector->copy, job->ticket->path + job->base_bytes, &result);
        finding->altered = !status_is_damage(result.status);
    }
    finding->status = result.status;
    finding->algs = result.algs;
    finding->digests = result.digests;
    if (result.unexpected)
        mark_unexpected(job);
    if (result.damage.count && (finding->damage = malloc(sizeof(*finding->damage))))
        *finding->damage = result.damage;
    job->ticket->bytes_read = result.bytes_read;
}

static void finish(struct pool_job *pooled, int error, const struct pass_result *result)
{
    struct job *job = CONTAINER_OF(pooled, struct job, pooled);

    if (!error)
        take_result(job, *result);
    conclude(job, error);
}

static enum pass_goal goal_of(const struct job *job)
{
    const struct plan *plan = job->inspector->plan;

    switch (plan->task) {
    case TASK_SCAN:
        if (job->foreign || !job->site->writer)
            return PASS_COMPARE;
        return plan->take_changed && subject_is_ours(&job->subject) ? PASS_SCAN_CHANGED : PASS_SCAN;
    case TASK_COMPARE:
        return PASS_COMPARE;
    case TASK_LIST:
        return PASS_LIST;
    case TASK_ACCEPT:
        return PASS_ACCEPT;
    default:
        return plan->quick ? PASS_VERIFY_QUICK : PASS_VERIFY;
    }
}

static unsigned algs_of(const struct job *job, enum pass_goal goal)
{
    unsigned asked = job->inspector->plan->algs;

    if (goal == PASS_LIST)
        return asked;
    return goal == PASS_COMPARE || goal == PASS_VERIFY || goal == PASS_VERIFY_QUICK
               ? 0
               : job->site->algs;
}

/* Returns 1 if the file needs a pass, 0 if the finding is complete, or a negative errno. */
static int prepare(struct job *job)
{
    struct findings *findings = &job->inspector->findings;
    struct expectation *expectation = &job->expectation;
    struct finding *finding = &job->ticket->finding;
    struct subject *subject = &job->subject;
    enum task task = findings->plan->task;
    struct digests tag;

    if (task == TASK_FORGET) {
        int removed = sweep_record(subject->inode);

        finding->altered = removed > 0;
        return removed < 0 ? removed : 0;
    }
    if (task == TASK_COMPARE && !job->ticket->listed) {
        finding->status = STATUS_NEW;
        return 0;
    }
    if (task == TASK_ACCEPT && !subject_is_ours(subject))
        return -EPERM;

    int error = subject_attach(subject);
    if (error)
        return error;
    job->tagged = task == TASK_SCAN && shatag_read(subject->inode, subject->st.st_mtim, &tag);
    if (job->tagged)
        expectation_add(expectation, DIGEST_BIT(DIGEST_SHA256), &tag);
    if (expectation->contradictory ||
        (expectation->size_bytes >= 0 &&
         (uint64_t)expectation->size_bytes != subject_size(subject)) ||
        (task == TASK_SCAN && findings->plan->list && !job->ticket->listed &&
         findings_was_rejected(findings, subject->inode.key))) {
        mark_unexpected(job);
        return 0;
    }

    enum pass_goal goal = goal_of(job);
    job->pooled.request = (struct pass_request){.goal = goal,
                                                .algs = algs_of(job, goal),
                                                .expected_algs = expectation->algs,
                                                .expected = expectation->digests};
    return 1;
}

static bool start(struct pool_job *pooled)
{
    struct job *job = CONTAINER_OF(pooled, struct job, pooled);
    struct inspector *inspector = job->inspector;
    struct subject *subject = &job->subject;
    struct ticket *ticket = job->ticket;
    struct pass_result result;
    int step = subject_find(subject, job->site, job->folder->fd, job->name);

    folder_drop(job->folder);
    ticket->size_bytes = (uint64_t)subject->st.st_size;
    if (!step && interrupt_signal())
        step = -EINTR;
    if (!step && !ticket->listed && inode_key_equal(subject->inode.key, inspector->plan->own_file))
        step = -ENOENT;
    /* Each line of a list makes its own claim, so listed links cannot share a finding. */
    if (!step && !ticket->listed && findings_share(&inspector->findings, ticket, &subject->st)) {
        release(job);
        return false;
    }
    if (!step)
        step = prepare(job);
    if (step > 0 && subject->file) {
        pooled->file = subject->file;
        return true;
    }
    if (step > 0)
        finish(pooled, subject_pass(subject, &pooled->request, &result), &result);
    else
        conclude(job, step);
    return false;
}

int inspector_start(struct inspector *inspector)
{
    struct pool *pool = inspector->pool;
    int error = pool ? 0 : pool_open(&pool, inspector->plan->threads, &interrupt_cancel);

    if (!error)
        inspector->pool = pool;
    return error;
}

void inspector_submit(struct inspector *inspector, const struct candidate *candidate)
{
    struct job *job = malloc(sizeof(*job) + strlen(candidate->name) + 1);

    if (!job) {
        inspector_fail(inspector, candidate->path.text, false, -ENOMEM);
        return;
    }

    struct ticket *ticket = findings_ticket(&inspector->findings, candidate->path.text);
    if (!ticket) {
        free(job);
        return;
    }
    ticket->listed = candidate->expectation.algs != 0;
    *job = (struct job){.pooled = {.start = start, .finish = finish},
                        .inspector = inspector,
                        .ticket = ticket,
                        .site = site_hold(candidate->site),
                        .folder = folder_hold(candidate->folder),
                        .expectation = candidate->expectation,
                        .base_bytes = candidate->path.base_bytes,
                        .foreign = candidate->foreign};
    stpcpy(job->name, candidate->name);
    pool_submit(inspector->pool, &job->pooled);
}

void inspector_fail(struct inspector *inspector, const char *path, bool listed, int error)
{
    struct ticket *ticket = findings_ticket(&inspector->findings, path);

    if (ticket) {
        ticket->finding = finding_of_error(inspector->plan, listed, error);
        findings_hand_in(&inspector->findings, ticket);
    }
}
