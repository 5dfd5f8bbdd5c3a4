#include "scrub/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "scrub/interrupt.h"

/* Whole-file digests that keep the ring full, with one chunk each. */
#define MAX_JOBS 1024

/* A core hashes about as much as this many GPU threads do. */
#define GPU_THREADS_PER_CORE 6

/* A file this many times longer than its companions would outlast them, so the CPU takes it. */
#define LONG_FACTOR 8

/* Other threads join in on a file from this size on. */
#define SHARED_BYTES (8 * MIB)

/* Many longer files at once would make a hard disk seek between them. */
#define SMALL_BYTES ((int64_t)(256 * KIB))

/* After so many longer files in a row, the small-file threads rest until a small one turns up. */
#define LARGE_RUN 16

/* A disk needs seconds for this, so the moment that the GPU needs to start is little. */
#define LONG_CHECK_BYTES (8192 * MIB)

struct pool {
    unsigned limit, thread_count, small_file_thread_count;
    pthread_t *threads;
    atomic_uint_fast64_t progress_bytes;

    struct queue resumed; /* jobs whose chunks are back; its lock, a leaf, guards the lists too */
    pthread_cond_t room, backlog;
    struct list waiting; /* not started */
    struct list large;   /* not started either, and no work for the small-file threads */
    struct list shared;  /* being read, and glad of help */
    atomic_uint job_count, started_count, large_run;
    atomic_uint_fast64_t started_bytes;
    bool closing;
};

/* The submitter is woken at this count, for a run of jobs and not for each. */
static unsigned low_water_mark(const struct pool *pool)
{
    return pool->limit * 7 / 8;
}

static uint64_t mean_started_bytes(const struct pool *pool)
{
    return pool->started_bytes / max_u64(pool->started_count, 1);
}

static void job_gone(struct pool *pool)
{
    pthread_mutex_lock(&pool->resumed.lock);
    if (--pool->job_count == low_water_mark(pool) || !pool->job_count)
        pthread_cond_broadcast(&pool->room);
    pthread_mutex_unlock(&pool->resumed.lock);
}

/* Returns as scrub_job_find does. */
static int64_t find(struct pool *pool, struct scrub_job *job)
{
    int64_t size = scrub_job_find(job);

    if (size >= 0)
        job->found = true;
    if (size <= SMALL_BYTES)
        pool->large_run = 0;
    else if (pool->large_run < LARGE_RUN)
        pool->large_run++;
    return size;
}

/* With the lock held. */
static bool wants_small_file_threads(const struct pool *pool)
{
    return !list_empty(&pool->waiting) && list_empty(&pool->large) && pool->large_run < LARGE_RUN;
}

/* For a thread that has taken a job. Those that it wakes should find the lock free. */
static void unlock_and_wake_others(struct pool *pool)
{
    bool has_more = !list_empty(&pool->waiting), backlog = wants_small_file_threads(pool);

    pthread_mutex_unlock(&pool->resumed.lock);
    if (has_more)
        pthread_cond_signal(&pool->resumed.ready);
    if (backlog)
        pthread_cond_signal(&pool->backlog);
}

/* Returns whether the job has a pass to run. */
static bool begin(struct pool *pool, struct scrub_job *job)
{
    bool started = (job->found || find(pool, job) >= 0) && scrub_job_start(job);
    int error = !started ? 0
                : interrupt_signal()
                    ? -EINTR
                    : pass_begin(&job->pass, job->file, &job->request, &interrupt_cancel);

    if (error)
        scrub_job_finish(job, error, NULL);
    if (error || !started) {
        job_gone(pool);
        return false;
    }

    const struct verify_plan *plan = pass_get_plan(job->pass);
    unsigned started_count = ++pool->started_count, job_count = pool->job_count;
    bool reads = pass_reads(job->pass);
    if (reads && job_count > started_count)
        batcher_expect_more(plan->batcher, job_count - started_count);
    pool->started_bytes += plan->size;
    if (!reads)
        pool->progress_bytes += plan->size;
    if (reads && !verify_serial_algs(plan) && !plan->in_order && plan->size >= SHARED_BYTES) {
        pthread_mutex_lock(&pool->resumed.lock);
        list_append(&pool->shared, &job->link);
        pthread_cond_broadcast(&pool->resumed.ready);
        pthread_mutex_unlock(&pool->resumed.lock);
    }
    return true;
}

/* Whether enough files like this one are under way for the GPU to take its whole-file digests. */
static bool is_among_many(const struct pool *pool, const struct verify_plan *plan)
{
    return verify_serial_algs(plan) &&
           pool->job_count >=
               min_u64(GPU_THREADS_PER_CORE * pool->thread_count + 32, pool->limit) &&
           plan->size / LONG_FACTOR <= mean_started_bytes(pool);
}

/* A full pool hides how much is still to come. */
static bool has_long_to_go(const struct pool *pool)
{
    return pool->job_count >= low_water_mark(pool) ||
           mean_started_bytes(pool) * pool->job_count >= LONG_CHECK_BYTES;
}

static void end(struct pool *pool, struct scrub_job *job)
{
    struct pass_result result;

    pool->started_count--;
    pool->started_bytes -= pass_get_plan(job->pass)->size;

    int error = pass_end(job->pass, &result);
    scrub_job_finish(job, error, &result);
    job_gone(pool);
}

/* The last thread to leave a job parks it, or ends it. */
static void advance(struct pool *pool, struct scrub_job *job)
{
    struct pass *pass = job->pass;
    enum verify_progress progress;

    do {
        uint64_t bytes = 0;

        /* Hashing meanwhile would cost the CPU as much as many gigabytes do afterwards. */
        if (pass_reads_directly(pass) && has_long_to_go(pool))
            batcher_await_start(pass_get_plan(pass)->batcher);
        progress = pass_step(pass, is_among_many(pool, pass_get_plan(pass)), &bytes);
        pool->progress_bytes += bytes;
        if (progress == VERIFY_WAITING && pass_park(pass, &pool->resumed, &job->link))
            return;
    } while (progress != VERIFY_ISSUED);

    pthread_mutex_lock(&pool->resumed.lock);
    list_remove(&job->link);
    bool last = job->threads_at_work == 1;
    job->threads_at_work -= !last;
    pthread_mutex_unlock(&pool->resumed.lock);
    if (last && !pass_park(pass, &pool->resumed, &job->link))
        end(pool, job);
}

static void *serve(void *context)
{
    struct pool *pool = context;

    pthread_mutex_lock(&pool->resumed.lock);
    for (;;) {
        struct list *from = !list_empty(&pool->resumed.items) ? &pool->resumed.items
                            : !list_empty(&pool->large)       ? &pool->large
                            : !list_empty(&pool->waiting)     ? &pool->waiting
                                                              : &pool->shared;
        if (list_empty(from) && pool->closing)
            break;
        if (list_empty(from)) {
            pthread_cond_wait(&pool->resumed.ready, &pool->resumed.lock);
            continue;
        }

        struct scrub_job *job = CONTAINER_OF(from->next, struct scrub_job, link);
        bool cores_busy = from == &pool->shared || pool->job_count > pool->thread_count;
        if (from == &pool->shared)
            job->threads_at_work++;
        else
            list_remove(&job->link);
        unlock_and_wake_others(pool);
        if ((from != &pool->waiting && from != &pool->large) || begin(pool, job)) {
            if (cores_busy)
                batcher_yield_core(pass_get_plan(job->pass)->batcher, pool->thread_count);
            advance(pool, job);
        }
        pthread_mutex_lock(&pool->resumed.lock);
    }
    pthread_mutex_unlock(&pool->resumed.lock);
    return NULL;
}

/* Returns false for a job that is left to the other threads. */
static bool run_if_small(struct pool *pool, struct scrub_job *job)
{
    int64_t size = find(pool, job);

    if (size < 0) {
        job_gone(pool);
        return true;
    }
    if (size <= SMALL_BYTES && begin(pool, job))
        advance(pool, job);
    return size <= SMALL_BYTES;
}

static void *serve_small_files(void *context)
{
    struct pool *pool = context;

    /* Each that woke would otherwise take the core from one that is in the middle of a file. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&pool->resumed.lock);
    while (!pool->closing) {
        if (!wants_small_file_threads(pool)) {
            pthread_cond_wait(&pool->backlog, &pool->resumed.lock);
            continue;
        }

        struct scrub_job *job = CONTAINER_OF(pool->waiting.next, struct scrub_job, link);
        list_remove(&job->link);
        unlock_and_wake_others(pool);
        bool done = run_if_small(pool, job);
        pthread_mutex_lock(&pool->resumed.lock);
        if (!done) {
            list_append(&pool->large, &job->link);
            pthread_cond_signal(&pool->resumed.ready);
        }
    }
    pthread_mutex_unlock(&pool->resumed.lock);
    return NULL;
}

int pool_open(struct pool **out, unsigned threads, unsigned small_file_threads)
{
    struct pool *pool = calloc(1, sizeof(*pool));
    struct rlimit descriptors = {0};

    if (!pool) {
        log_errno(-ENOMEM, "cannot start threads");
        return -ENOMEM;
    }
    getrlimit(RLIMIT_NOFILE, &descriptors);
    pool->limit = (unsigned)max_u64(min_u64(descriptors.rlim_cur / 16, MAX_JOBS), 2);
    queue_init(&pool->resumed);
    pthread_cond_init(&pool->room, NULL);
    pthread_cond_init(&pool->backlog, NULL);
    list_init(&pool->waiting);
    list_init(&pool->large);
    list_init(&pool->shared);

    int error =
        (pool->threads = calloc(threads + small_file_threads, sizeof(pthread_t))) ? 0 : -ENOMEM;
    while (!error && pool->thread_count < threads)
        if (!(error = -pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool)))
            pool->thread_count++;
    if (error) {
        log_errno(error, "cannot start %u threads", threads);
        pool_close(pool);
        return error;
    }
    /* The work gets done without them too. */
    while (pool->small_file_thread_count < small_file_threads &&
           pthread_create(&pool->threads[threads + pool->small_file_thread_count], NULL,
                          serve_small_files, pool) == 0)
        pool->small_file_thread_count++;
    *out = pool;
    return 0;
}

void pool_submit(struct pool *pool, struct scrub_job *job)
{
    job->threads_at_work = 1;
    list_init(&job->link);
    pthread_mutex_lock(&pool->resumed.lock);
    while (pool->job_count >= pool->limit)
        pthread_cond_wait(&pool->room, &pool->resumed.lock);
    pool->job_count++;
    bool is_first = list_empty(&pool->waiting);
    bool is_second = wants_small_file_threads(pool) && pool->waiting.next == pool->waiting.prev;
    list_append(&pool->waiting, &job->link);
    pthread_mutex_unlock(&pool->resumed.lock);
    /* With many cores the walk sets the pace, so it wakes one thread, and that wakes the next. */
    if (is_first)
        pthread_cond_signal(&pool->resumed.ready);
    if (is_second)
        pthread_cond_signal(&pool->backlog);
}

void pool_drain(struct pool *pool)
{
    pthread_mutex_lock(&pool->resumed.lock);
    while (pool->job_count)
        pthread_cond_wait(&pool->room, &pool->resumed.lock);
    pthread_mutex_unlock(&pool->resumed.lock);
}

uint64_t pool_progress_bytes(struct pool *pool)
{
    return pool->progress_bytes;
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    pool_drain(pool);
    pthread_mutex_lock(&pool->resumed.lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->resumed.ready);
    pthread_cond_broadcast(&pool->backlog);
    pthread_mutex_unlock(&pool->resumed.lock);
    for (unsigned i = 0; i < pool->thread_count + pool->small_file_thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->room);
    pthread_cond_destroy(&pool->backlog);
    queue_destroy(&pool->resumed);
    free(pool->threads);
    free(pool);
}
