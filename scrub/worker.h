/* Carries out the plan's task on single files, on the pool's threads. One thread submits. */
#ifndef SUMFS_SCRUB_WORKER_H
#define SUMFS_SCRUB_WORKER_H

#include "scrub/doubts.h"
#include "scrub/lookalike.h"
#include "scrub/patrol_file.h"
#include "scrub/repair.h"
#include "scrub/results.h"
#include "scrub/walk.h"

/* Takes the place of a task's own steps. */
struct file_examiner {
    /* Comes first, on the thread that submits. It may be NULL. */
    void (*meet)(void *context, struct scrub_target *target);
    /* For a file that was found. It may set slot->result. */
    int (*examine)(void *context, void *subject, struct scrub_file *file, struct result_slot *slot);
    void *context;
    bool peeks; /* it reads no content, so every file is as little work as a small one */
};

struct scrub_worker {
    const struct plan *plan;
    struct results results;
    struct repair_source copy;
    struct lookalikes lookalikes; /* changed only while no job runs */
    struct doubts doubts;
    struct file_examiner examiner; /* zeroed for none; changed only while no job runs */
};

struct candidate {
    struct scrub_target *target;
    struct folder *folder;
    const char *name; /* in the folder */
    struct tree_path path;
    struct expectation expectation;
    bool named;                   /* and not met in a walk */
    bool foreign;                 /* a list led out of the tree, so the file is only compared */
    struct tracked_file *tracked; /* or NULL */
    struct patrol_order order;
    void *subject; /* for the examiner */
};

/* The work on one file. */
struct scrub_job {
    /* The pass that it needs, once it has started. */
    struct file *file;
    struct pass_request request;

    /* The pool's own. */
    bool found;
    struct list link;
    struct pass *pass;
    unsigned threads_at_work;
};

/* Copies or holds all that it needs. Returns NULL after a failure, which it has reported. */
struct scrub_job *scrub_job_new(struct scrub_worker *worker, const struct candidate *candidate);

/* Looks the file up. Returns the bytes that it may read, or -1 after it has finished the job. */
int64_t scrub_job_find(struct scrub_job *pooled);

/* Opens the file. Returns true if it needs a pass here, and otherwise finishes the job itself. */
bool scrub_job_start(struct scrub_job *pooled);

/* Takes what pass_run would give, reports the file, and frees the job. */
void scrub_job_finish(struct scrub_job *pooled, int error, const struct pass_result *result);

/* Some errors are statuses: a listed file that is not found is missing. */
struct file_result scrub_result_of_error(const struct plan *plan, bool listed, int error);

/* Reports a result that needed no job, after those of the jobs so far. */
void scrub_worker_report(struct scrub_worker *worker, const char *path, struct file_result result);

/* Reports a path that could not be reached. */
void scrub_worker_fail(struct scrub_worker *worker, const char *path, bool listed, int error);

/* Reports a path that was passed over. */
void scrub_worker_skip(struct scrub_worker *worker, const char *path, enum skip_reason reason);

#endif
