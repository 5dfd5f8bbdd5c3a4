/* The course of a pass: plan, read, look at mismatches again, and conclude. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/fold.h"
#include "cache/pass_steps.h"
#include "cache/pending.h"

#define CANCEL_POLL_NS (100 * MILLISECOND_NS)

static void free_pass(struct pass *pass)
{
    table_free(pass->plan.draft, true);
    direct_close(&pass->direct);
    free(pass);
}

static int open_direct(struct pass *pass)
{
    const struct cache *cache = pass->file->cache;
    /* Reads in a mount, writes, and the heads of cipher pages all need the page cache. */
    bool borrows =
        !cache->options.mounted && !cache_is_writable(cache) && !cache_is_encrypted(cache);

    return (borrows ? direct_borrow : direct_open)(&pass->direct, pass->file->content.inode);
}

static int open_reading(struct pass *pass)
{
    const struct pass_request *request = &pass->request;
    bool checks = pass->rules->checks_disk || request->expected_algs || request->reads_disk;
    int error = pass_check_bounds(pass);

    if (!error && checks && !request->cached && pass->direct.fd < 0)
        error = open_direct(pass);
    if (error)
        return error;
    if (!(pass->verify = verify_new(&pass->plan)))
        return -ENOMEM;
    verify_skip(pass->verify, pass->part.start, &(uint64_t){0});
    pass->began_ns = clock_now_ns();
    pass->paced_bytes = 0;
    return 0;
}

/* Plans the reading, and opens what it needs. */
static int prepare(struct pass *pass)
{
    struct file *file = pass->file;

    pthread_rwlock_wrlock(&file->lock);
    int result = pass_make_plan(pass);
    pthread_rwlock_unlock(&file->lock);
    if (result >= 0)
        result = pass_parity_plan(pass, result);
    if (result > 0)
        result = open_reading(pass);
    if (result < 0 && pass->parity) {
        pthread_rwlock_wrlock(&file->lock);
        pass_parity_conclude(pass, result);
        pthread_rwlock_unlock(&file->lock);
    }
    return result;
}

int pass_begin(struct pass **out, struct file *file, const struct pass_request *request,
               const struct cancel *cancel)
{
    const struct goal_rules *rules = pass_rules_of(request->goal);

    if (!rules || ((request->algs | request->expected_algs) & ~DIGEST_ALL))
        return -EINVAL;
    if ((rules->protects || rules->heals) && !cache_is_writable(file->cache))
        return -EROFS;

    struct pass *pass = malloc(sizeof(*pass));
    if (!pass)
        return -ENOMEM;
    *pass = (struct pass){
        .file = file, .request = *request, .rules = rules, .cancel = cancel, .direct.fd = -1};
    if ((request->algs & DIGEST_COMBINING) && (rules->looks_up || rules->scans) &&
        !rules->ignores_record && !request->reads_disk)
        pass->fold_bytes_read = fold_on_request(file, request->algs, pass_stores(pass), cancel);

    int error = prepare(pass);
    if (error)
        free_pass(pass);
    else
        *out = pass;
    return error;
}

const struct verify_plan *pass_get_plan(const struct pass *pass)
{
    return &pass->plan;
}

bool pass_reads(const struct pass *pass)
{
    return pass->verify != NULL;
}

bool pass_reads_directly(const struct pass *pass)
{
    return pass_direct(pass) && !pass->direct.may_use_cache;
}

/* Shared. Where the reading ends, now that the file may have been written. */
static uint64_t current_end(const struct pass *pass)
{
    const struct file *file = pass->file;

    if (file->state->generation == pass->generation)
        return pass->plan.size;
    if (!pass_follows_writes(pass) || file->state->record.block_shift != pass->plan.block_shift)
        return 0;
    return min_u64(file->state->size, round_up(pass->plan.size, block_bytes(file)));
}

enum verify_progress pass_step(struct pass *pass, bool many_files, uint64_t *advance)
{
    struct file *file = pass->file;
    struct parity_step step = {.many_files = many_files, .pause = UINT64_MAX};

    if (!pass->verify)
        return VERIFY_ISSUED;
    if (is_cancelled(pass->cancel))
        verify_fail(pass->verify, -EINTR);
    if (pass->parity && !pass_parity_advance(pass, &step, advance))
        return VERIFY_WAITING;
    pthread_rwlock_rdlock(&file->lock);
    struct content content = content_on_cpu(&file->content, pass_direct(pass));
    content.filter = step.filter;
    struct verify_source source = {
        .content = &content,
        .record = &file->state->record,
        .end = min_u64(current_end(pass), pass->part.end),
        .table = file->state->table,
        .table_users = pending_table_users(file->pending),
        .pause = step.pause,
        .extra = step.jobs,
    };
    uint64_t moved = 0;
    enum verify_progress progress = verify_step(pass->verify, &source, step.many_files, &moved);
    pthread_rwlock_unlock(&file->lock);

    int error = progress == VERIFY_ISSUED ? 0 : pass_keep_pace(pass, moved);
    if (error)
        verify_fail(pass->verify, error);
    *advance += moved;
    return progress == VERIFY_ISSUED && step.pause != UINT64_MAX ? VERIFY_MORE : progress;
}

bool pass_park(struct pass *pass, struct queue *queue, struct list *link)
{
    return pass->verify && verify_park(pass->verify, queue, link);
}

static void read_to_the_end(struct pass *pass)
{
    uint64_t advance = 0;

    for (bool more = pass_reads(pass); more;) {
        enum verify_progress progress = pass_step(pass, false, &advance);

        if (pass->request.progress_bytes)
            *pass->request.progress_bytes = advance;
        if (progress != VERIFY_MORE)
            verify_wait(pass->verify);
        more = progress != VERIFY_ISSUED;
    }
}

/* Returns as pass_conclude does. */
static int evaluate(struct pass *pass)
{
    struct file *file = pass->file;
    bool has_read = pass_reads(pass);
    struct verify_result found;
    int result = 0;

    if (has_read) {
        verify_end(pass->verify, &found);
        pass->verify = NULL;
        pass->result.bytes_read = found.bytes_read;
        result = found.error ? found.error : pass_recheck(pass, &found.mismatches);
    }
    if (!result && has_read && found.device_disagreed)
        log_warning("%s: the GPU gave two answers for the same data, so the CPU reads it again",
                    file_path(file).text);
    pthread_rwlock_wrlock(&file->lock);
    if (!result)
        result = pass_conclude(pass, has_read ? &found : NULL);
    if (pass->parity)
        result = pass_parity_conclude(pass, result);
    pthread_rwlock_unlock(&file->lock);
    return result;
}

static int read_again_on_cpu(struct pass *pass)
{
    uint64_t bytes_read = pass->result.bytes_read;

    table_free(pass->plan.draft, true);
    pass->plan.draft = NULL;
    pass->on_cpu = true;

    int error = prepare(pass);
    if (error)
        return error;
    read_to_the_end(pass);
    error = evaluate(pass);
    pass->result.bytes_read += bytes_read;
    return error;
}

/* Frees the pass. */
static int finish(struct pass *pass, struct pass_result *result)
{
    const enum status *status = &pass->result.status;
    int error = evaluate(pass);

    if (error == PASS_IN_DOUBT)
        error = read_again_on_cpu(pass);
    if (!error && (*status == STATUS_OK || *status == STATUS_UNVERIFIED))
        error = pass_correct_blocks(pass);
    if (!error)
        error = *status == STATUS_OK ? pass_judge_parity(pass) : pass_try_healing(pass);
    pass->result.has_parity = *status == STATUS_OK && pass->file->cache->parity_percent &&
                              (pass->rules->verifies || pass->rules->protects);
    pass->result.bytes_read += pass->fold_bytes_read;
    *result = pass->result;
    free_pass(pass);
    return error;
}

static int run_plain(struct file *file, const struct pass_request *request,
                     const struct cancel *cancel, struct pass_result *result)
{
    struct pass *pass;
    int error = pass_begin(&pass, file, request, cancel);

    if (error)
        return error;
    read_to_the_end(pass);
    return finish(pass, result);
}

/* Parity that could not be built in the time leaves the file as it was. */
static int renew_parity(struct file *file, const struct pass_request *request,
                        const struct cancel *cancel, struct pass_result *result)
{
    struct pass_request protect = {.goal = PASS_PROTECT, .bounds = request->bounds};
    struct pass_result protection;

    protect.bounds.size_below = 0;

    int error = run_plain(file, &protect, cancel, &protection);
    if (error)
        return error == PASS_OUT_OF_TIME ? 0 : error;
    result->status = protection.status;
    result->recorded = result->has_parity = protection.status == STATUS_OK;
    result->bytes_read += protection.bytes_read;
    return 0;
}

/* Only a new reading can say that blocks which were rewritten are right now. */
static int follow_healing(struct file *file, struct pass_request request,
                          const struct cancel *cancel, struct pass_result *result)
{
    struct pass_result before = *result;
    struct pass_request again = request;
    bool healed = before.healed;
    int error = 0;

    again.goal = request.goal == PASS_HEAL ? PASS_VERIFY : request.goal;
    again.bounds.end_ns = 0;
    if (healed && !(error = run_plain(file, &again, cancel, result)))
        result->bytes_read += before.bytes_read;
    /* Of a file that is verified in parts, the last part may be the one to do it. */
    if (!error && result->status == STATUS_UNPROTECTED && !result->bytes_left)
        error = renew_parity(file, &request, cancel, result);
    result->healed = healed;
    if (healed && result->status == STATUS_OK) {
        result->status = STATUS_HEALED;
        result->damage = before.damage;
    }
    return error;
}

int pass_end(struct pass *pass, struct pass_result *result)
{
    struct file *file = pass->file;
    struct pass_request request = pass->request;
    const struct cancel *cancel = pass->cancel;
    int error = finish(pass, result);

    return !error && (request.goal == PASS_HEAL || result->healed)
               ? follow_healing(file, request, cancel, result)
               : error;
}

static int run_once(struct file *file, const struct pass_request *request,
                    const struct cancel *cancel, struct pass_result *result)
{
    struct pass *pass;
    int error = pass_begin(&pass, file, request, cancel);

    if (error)
        return error;
    read_to_the_end(pass);
    return pass_end(pass, result);
}

int pass_hold_writers(struct file *file, const struct cancel *cancel)
{
    for (;;) {
        struct timespec deadline = clock_wall_deadline(CANCEL_POLL_NS);

        if (pthread_mutex_timedlock(&file->write_mutex, &deadline) == 0)
            return 0;
        if (is_cancelled(cancel))
            return -EINTR;
    }
}

void pass_release_writers(struct file *file)
{
    pthread_mutex_unlock(&file->write_mutex);
}

bool pass_may_need_witness(struct file *file)
{
    pthread_rwlock_rdlock(&file->lock);
    bool may_need = file->state->is == STATE_NEW || file->state->record.partial;
    pthread_rwlock_unlock(&file->lock);
    return may_need;
}

/* Before any lock is taken, so that no read or write waits for the catalogue. */
static int ask_for_witness(struct file *file, bool patient, struct witness *witness)
{
    const struct cache_observer *observer = file->cache->options.observer;

    return observer && pass_may_need_witness(file)
               ? observer->recall(observer, file->content.inode.fd, patient, witness)
               : 0;
}

int pass_run(struct file *file, const struct pass_request *asked, const struct cancel *cancel,
             struct pass_result *result)
{
    const struct goal_rules *rules = pass_rules_of(asked->goal);
    struct pass_request request = *asked;

    if (!rules)
        return -EINVAL;

    int error =
        goal_gathers_claims(rules) ? ask_for_witness(file, !rules->looks_up, &request.witness) : 0;
    /* A record that was made without the witness would silence it for good. */
    if (error && rules->looks_up && rules->stores)
        request.goal = PASS_LIST;
    if (rules->looks_up)
        error = pass_hold_writers(file, cancel);
    if (error)
        return error;

    /* With the writers held, only an outside edit or another pass can come between. */
    int tries = rules->looks_up || rules->verifies ? 3 : 1;
    do
        error = run_once(file, &request, cancel, result);
    while (error == -EBUSY && --tries);
    if (rules->looks_up)
        pass_release_writers(file);
    return error;
}
