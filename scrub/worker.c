#include "scrub/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "scrub/gc.h"
#include "scrub/interrupt.h"
#include "scrub/keyless.h"

struct job {
    struct scrub_job pooled;
    struct scrub_worker *worker;
    struct result_slot *slot;
    struct scrub_target *target;
    struct folder *folder; /* until the job starts */
    struct scrub_file file;
    struct expectation expectation;
    struct patrol_order order;
    void *subject;
    size_t base_bytes;
    unsigned find_flags;
    bool foreign;
    char name[];
};

struct file_result scrub_result_of_error(const struct plan *plan, bool listed, int error)
{
    bool gone = error == -ENOENT || error == -ENOTDIR || error == -ESTALE;

    if (error == -EIO)
        return (struct file_result){.status = STATUS_UNREADABLE};
    if (gone && listed)
        return (struct file_result){.status = STATUS_MISSING,
                                    .skipped = plan->ignore_missing ? SKIP_ASKED : SKIP_NONE};
    return (struct file_result){.error = error};
}

/* An error may say no more than that a walk met a tree in use, or its edge. */
static enum skip_reason skip_reason_of(const struct job *job, int error)
{
    enum task task = job->worker->plan->task;

    if (error == -EINTR && interrupt_signal())
        return SKIP_ASKED;
    if (job->slot->listed || task == TASK_ACCEPT)
        return SKIP_NONE;
    switch (error) {
    case -ENOENT:
    case -ESTALE:
        return SKIP_VANISHED;
    case RESULT_MOUNT_POINT:
        return SKIP_MOUNT_POINT;
    case RESULT_OUTSIDE_VOLUME:
        return SKIP_OUTSIDE_VOLUME;
    case -EBUSY:
        /* A list that lacks a file must not pass for complete. */
        return task == TASK_LIST ? SKIP_NONE : SKIP_BUSY;
    default:
        return SKIP_NONE;
    }
}

static void release(struct job *job)
{
    scrub_file_close(&job->file);
    scrub_target_drop(job->target);
    free(job);
}

static void conclude(struct job *job, int error)
{
    struct results *results = &job->worker->results;
    struct result_slot *slot = job->slot;

    if (!error && slot->listed && slot->result.differs && results->plan->task == TASK_SCAN)
        error = results_reject(results, job->file.inode.key);
    if (error) {
        enum skip_reason reason = skip_reason_of(job, error);

        free(slot->result.damage);
        slot->result = reason ? (struct file_result){.skipped = reason}
                              : scrub_result_of_error(results->plan, slot->listed, error);
    }
    if (job->order.kind)
        patrol_file_end(&job->order, &slot->tracked->row, slot->size_bytes, slot->bytes_read,
                        &slot->result);
    if (status_is_damage(slot->result.status) || slot->result.status == STATUS_HEALED)
        slot->result.backing_path =
            job->file.inode.fd < 0 ? NULL
                                   : scrub_target_backing_path(job->target, job->file.inode.fd);
    release(job);
    results_submit(results, slot);
}

static enum list_verdict verdict_of(const struct job *job, const struct pass_result *result)
{
    unsigned algs = job->expectation.algs & result->algs;

    if (result->unexpected)
        return LIST_DIFFERED;
    return algs && !status_is_damage(result->status) ? LIST_MATCHED : LIST_NOT_COMPARED;
}

static bool answered_from_record(const struct job *job, const struct pass_result *result)
{
    enum pass_goal goal = job->pooled.request.goal;

    return (goal == PASS_SCAN || goal == PASS_SCAN_CHANGED || goal == PASS_LIST) &&
           result->status == STATUS_OK && !result->recorded && !result->bytes_read;
}

static struct repair_job repair_job_of(struct job *job)
{
    return (struct repair_job){job->worker->plan, &job->worker->copy, &job->file,
                               job->slot->path + job->base_bytes, &job->pooled.request};
}

/* Returns 0 or -ENOMEM. */
static int weigh_verdict(struct job *job)
{
    struct doubts *doubts = &job->worker->doubts;
    enum list_verdict verdict = job->slot->result.verdict;

    if (verdict == LIST_MATCHED)
        doubts_end(doubts);
    return verdict == LIST_DIFFERED && job->worker->plan->task == TASK_SCAN &&
                   !job->pooled.request.keeps_evidence
               ? doubts_add(doubts, &job->file, &job->pooled.request)
               : 0;
}

static void observe(struct job *job, const struct pass_result *result, bool repaired)
{
    const struct pass_request *request = &job->pooled.request;
    struct file_result *outcome = &job->slot->result;
    struct finding *finding = &outcome->observation.finding;

    /* What differs from an older list may be an edit, and a lookalike was hardly looked at. */
    outcome->observed = !(result->unexpected && request->may_be_edited) && !outcome->resembles;
    outcome->observation = observation_of(request, result);
    if (repaired)
        finding->remedy = REMEDY_REPAIRED;
    else if (request->goal == PASS_ACCEPT && outcome->altered)
        finding->remedy = REMEDY_ACCEPTED;
}

static void take_result(struct job *job, struct pass_result result)
{
    struct file_result *outcome = &job->slot->result;
    enum task task = job->worker->plan->task;

    outcome->altered = result.recorded || result.healed ||
                       (task == TASK_ACCEPT &&
                        (result.status == STATUS_OK || result.status == STATUS_UNPROTECTED));
    outcome->record_damaged = result.record_damaged;

    bool needs_copy = task == TASK_REPAIR && !job->foreign && status_is_damage(result.status);
    struct repair_job repair = repair_job_of(job);
    if (needs_copy)
        outcome->altered = repair_file(&repair, &result);
    observe(job, &result, needs_copy && outcome->altered);
    outcome->verdict = verdict_of(job, &result);
    /* What agrees with the list needs no repair, whether it has a record or not. */
    bool speaks_of_parity = result.status == STATUS_UNPROTECTED || result.status == STATUS_HEALED;
    outcome->status = task == TASK_REPAIR && outcome->verdict == LIST_MATCHED && !speaks_of_parity
                          ? STATUS_OK
                          : result.status;
    outcome->repairable = result.repairable;
    outcome->differs = result.unexpected;
    outcome->newer_than_list = job->pooled.request.may_be_edited;
    outcome->contradicts = result.contradicts;
    outcome->not_read = answered_from_record(job, &result);
    outcome->algs = result.algs;
    outcome->digests = result.digests;
    if (result.damage.count && (outcome->damage = malloc(sizeof(*outcome->damage))))
        *outcome->damage = result.damage;
    job->slot->bytes_read = result.bytes_read;
}

/* An ETag is never stored, so a damaged file has none. */
static int add_etag(struct job *job, struct pass_result *result)
{
    uint64_t part_bytes = job->worker->plan->etag_part_bytes;

    if (!part_bytes || status_is_damage(result->status))
        return 0;

    int error = scrub_file_etag(&job->file, part_bytes, &job->slot->result.etag);
    if (error == -EIO)
        return scrub_file_explain_eio(&job->file, result);
    result->bytes_read += result->size;
    return error;
}

/* The import needs the right digest as a witness, should the damaged file lose its record. */
static void add_recorded_digests(struct job *job, struct pass_result *result)
{
    struct pass_result known;

    if (job->worker->plan->exports && status_is_damage(result->status) && !result->algs &&
        scrub_file_pass(&job->file, &(struct pass_request){.goal = PASS_PEEK}, &known) == 0) {
        result->algs = known.algs;
        result->digests = known.digests;
    }
}

void scrub_job_finish(struct scrub_job *pooled, int error, const struct pass_result *result)
{
    struct job *job = CONTAINER_OF(pooled, struct job, pooled);
    struct pass_result final;

    if (!error)
        final = *result;
    if (!error && job->order.kind)
        error = patrol_file_follow_up(&job->order, &job->file, &pooled->request, &final);
    if (!error)
        error = add_etag(job, &final);
    if (!error) {
        add_recorded_digests(job, &final);
        take_result(job, final);
        error = weigh_verdict(job);
    }
    conclude(job, error);
}

static enum pass_goal goal_of(const struct job *job)
{
    const struct plan *plan = job->worker->plan;

    if (job->foreign)
        return PASS_COMPARE;
    if (job->order.kind == PATROL_RECORD)
        return PASS_SCAN;
    switch (plan->task) {
    case TASK_SCAN:
        if (!job->target->writer)
            return PASS_COMPARE;
        /* It stores nothing, and reads only a file that has a record. */
        if (job->slot->result.resembles)
            return PASS_VERIFY_QUICK;
        return plan->take_changed && scrub_file_is_ours(&job->file) ? PASS_SCAN_CHANGED : PASS_SCAN;
    case TASK_COMPARE:
        return PASS_COMPARE;
    case TASK_LIST:
        return PASS_LIST;
    case TASK_ACCEPT:
        return PASS_ACCEPT;
    case TASK_REPAIR:
    case TASK_SCRUB:
        return job->target->writer && !plan->dry_run && !plan->no_heal &&
                       scrub_file_is_ours(&job->file)
                   ? PASS_HEAL
                   : PASS_VERIFY;
    default:
        return plan->quick ? PASS_VERIFY_QUICK : PASS_VERIFY;
    }
}

static unsigned algs_of(const struct job *job, enum pass_goal goal)
{
    unsigned asked = job->worker->plan->algs;

    if (goal == PASS_LIST)
        return asked;
    return goal == PASS_SCAN || goal == PASS_SCAN_CHANGED || goal == PASS_ACCEPT ? job->target->algs
                                                                                 : 0;
}

/* Returns 1 if the file needs a pass, 0 if the result is complete, or a negative errno. */
static int prepare(struct job *job)
{
    struct results *results = &job->worker->results;
    struct expectation *expectation = &job->expectation;
    struct file_result *outcome = &job->slot->result;
    const struct file_examiner *examiner = &job->worker->examiner;
    struct scrub_file *file = &job->file;
    enum task task = results->plan->task;

    if (examiner->examine)
        return examiner->examine(examiner->context, job->subject, file, job->slot);
    if (results->plan->passphrase.no_key) {
        struct repair_job repair = repair_job_of(job);

        return keyless_examine(&repair, outcome, &job->slot->bytes_read);
    }
    if (task == TASK_FORGET) {
        int removed = gc_record(file->inode, file->mount_point);

        outcome->altered = removed > 0;
        return removed < 0 ? removed : 0;
    }
    if (task == TASK_COMPARE && !job->slot->listed) {
        outcome->status = STATUS_NEW;
        return 0;
    }
    if (task == TASK_ACCEPT && !scrub_file_is_ours(file))
        return -EPERM;

    int error = scrub_file_attach(file);
    if (error)
        return error;

    /* A wrong size settles a comparison, but evidence and repairs go by the digest. */
    bool wrong_size = expectation->size_bytes >= 0 && task == TASK_COMPARE &&
                      (uint64_t)expectation->size_bytes != scrub_file_size(file);
    if (expectation->contradictory || wrong_size ||
        (task == TASK_SCAN && results->plan->list && !job->slot->listed &&
         results_was_rejected(results, file->inode.key))) {
        outcome->status = STATUS_CORRUPT;
        outcome->differs = true;
        outcome->verdict = job->slot->listed ? LIST_DIFFERED : LIST_NOT_COMPARED;
        return 0;
    }

    if (!job->slot->listed)
        outcome->resembles = lookalikes_get(&job->worker->lookalikes, file->inode.key);
    if (file->cached && pass_may_need_witness(file->cached))
        tracked_load_row(job->slot->tracked);

    enum pass_goal goal = goal_of(job);
    job->pooled.request = (struct pass_request){
        .goal = goal,
        .algs = algs_of(job, goal),
        .expected_algs = expectation->algs,
        .expected = expectation->digests,
        .keeps_evidence = !doubts_remain(&job->worker->doubts),
        .may_be_edited = is_newer_than_list(results->plan, file->st.st_mtime),
        .cached = results->plan->cached,
        .witness = tracked_witness(job->slot->tracked),
    };
    if (job->order.kind)
        patrol_file_request(&job->order, &job->pooled.request);
    return 1;
}

/* The path from the root is the same on every machine, and through every symbolic link. */
static bool is_for_this_shard(const struct job *job)
{
    const struct result_slot *slot = job->slot;
    const char *path = slot->tracked ? slot->tracked->path : slot->path + job->base_bytes;

    return shard_has_file(job->worker->plan->shard, path, job->folder->fd, job->name);
}

int64_t scrub_job_find(struct scrub_job *pooled)
{
    struct job *job = CONTAINER_OF(pooled, struct job, pooled);
    struct scrub_worker *worker = job->worker;
    struct scrub_file *file = &job->file;
    struct result_slot *slot = job->slot;

    if (!is_for_this_shard(job)) {
        folder_drop(job->folder);
        slot->result.skipped = SKIP_OTHER_SHARD;
        conclude(job, 0);
        return -1;
    }

    int step = scrub_file_find(file, job->target, job->folder->fd, job->name, job->find_flags);
    folder_drop(job->folder);
    slot->size_bytes = (uint64_t)file->st.st_size;
    if (!step)
        tracked_found(slot->tracked, file->inode.fd, &file->st);
    if (!step && interrupt_signal())
        step = -EINTR;
    if (!step && !slot->listed && inode_key_equal(file->inode.key, worker->plan->own_file)) {
        slot->result.skipped = SKIP_OWN_FILE;
        conclude(job, 0);
        return -1;
    }
    /* Each line of a list makes its own claim, and a scrub verifies under one name only. */
    if (!step && !slot->listed && job->order.kind <= PATROL_RECORD && !worker->examiner.examine &&
        results_share(&worker->results, slot, &file->st)) {
        if (job->order.kind)
            budget_correct(job->order.budget, job->order.charged_bytes, 0);
        release(job);
        return -1;
    }
    if (!step)
        return worker->examiner.peeks ? 0 : file->st.st_size;
    conclude(job, step);
    return -1;
}

bool scrub_job_start(struct scrub_job *pooled)
{
    struct job *job = CONTAINER_OF(pooled, struct job, pooled);
    struct scrub_file *file = &job->file;
    struct pass_result result;
    int step = interrupt_signal() ? -EINTR : prepare(job);

    if (step > 0 && job->order.kind == PATROL_VERIFY_IN_PARTS) {
        step = patrol_file_verify_parts(&job->order, file, job->slot->tracked, &pooled->request,
                                        &result);
        scrub_job_finish(pooled, step, &result);
        return false;
    }
    if (step > 0 && file->cached) {
        pooled->file = file->cached;
        return true;
    }
    if (step > 0)
        scrub_job_finish(pooled, scrub_file_pass(file, &pooled->request, &result), &result);
    else
        conclude(job, step);
    return false;
}

struct scrub_job *scrub_job_new(struct scrub_worker *worker, const struct candidate *candidate)
{
    struct job *job = malloc(sizeof(*job) + strlen(candidate->name) + 1);

    if (!job) {
        scrub_worker_fail(worker, candidate->path.text, false, -ENOMEM);
        free(candidate->tracked);
        return NULL;
    }

    struct result_slot *slot = results_reserve(&worker->results, candidate->path.text);
    if (!slot) {
        free(candidate->tracked);
        free(job);
        return NULL;
    }
    if (worker->examiner.meet)
        worker->examiner.meet(worker->examiner.context, candidate->target);
    slot->tracked = candidate->tracked;
    slot->listed = candidate->expectation.algs != 0;
    *job = (struct job){.worker = worker,
                        .slot = slot,
                        .target = scrub_target_hold(candidate->target),
                        .folder = folder_hold(candidate->folder),
                        .file = {.inode.fd = -1, .control_fd = -1},
                        .expectation = candidate->expectation,
                        .order = candidate->order,
                        .subject = candidate->subject,
                        .base_bytes = candidate->path.base_bytes,
                        .find_flags = (candidate->named ? FIND_NAMED : 0) |
                                      (worker->plan->cross_mounts ? FIND_CROSS_MOUNTS : 0),
                        .foreign = candidate->foreign};
    stpcpy(job->name, candidate->name);
    return &job->pooled;
}

void scrub_worker_report(struct scrub_worker *worker, const char *path, struct file_result result)
{
    struct result_slot *slot = results_reserve(&worker->results, path);

    if (slot) {
        slot->result = result;
        results_submit(&worker->results, slot);
    } else {
        free(result.backing_path);
    }
}

void scrub_worker_fail(struct scrub_worker *worker, const char *path, bool listed, int error)
{
    scrub_worker_report(worker, path, scrub_result_of_error(worker->plan, listed, error));
}

void scrub_worker_skip(struct scrub_worker *worker, const char *path, enum skip_reason reason)
{
    scrub_worker_report(worker, path, (struct file_result){.skipped = reason});
}
