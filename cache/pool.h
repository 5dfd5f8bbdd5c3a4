/*
 * Many passes at once. It spreads one file's blocks over all threads, keeps hundreds of whole-file
 * digests going on the GPU, leaves long ones to the CPU, and tells the batcher what is coming.
 */
#ifndef SUMFS_CACHE_POOL_H
#define SUMFS_CACHE_POOL_H

#include "base/list.h"
#include "cache/pass.h"

struct pool_job {
    /*
     * Runs on a pool thread. It either sets file and request and returns true, or has dealt with
     * the job in some other way and returns false; the pool then touches the job no more.
     */
    bool (*start)(struct pool_job *job);

    /* Runs on a pool thread, with what pass_run would give. It puts the file, and owns the job. */
    void (*finish)(struct pool_job *job, int error, const struct pass_result *result);

    struct file *file;
    struct pass_request request;

    /* The pool's own. */
    struct list link;
    struct pool *pool;
    struct pass *pass;
    unsigned steppers;
};

struct pool;

/* cancel outlives the pool, and ends running passes with -EINTR. */
int pool_open(struct pool **out, unsigned threads, const struct cancel *cancel);

/* Waits while the pool is full. Its jobs use at most a quarter of RLIMIT_NOFILE, at 4 each. */
void pool_submit(struct pool *pool, struct pool_job *job);

/* Waits until every job has finished. */
void pool_drain(struct pool *pool);

/* How far all passes together have come, holes included. */
uint64_t pool_progress_bytes(struct pool *pool);

/* Drains it first. Accepts NULL. */
void pool_close(struct pool *pool);

#endif
