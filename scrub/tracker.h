/*
 * A tree command's link to a catalogue: it gives each file its row, and takes what became of it.
 * One thread uses a tracker. A tracked file may be used by any one thread.
 */
#ifndef SUMFS_SCRUB_TRACKER_H
#define SUMFS_SCRUB_TRACKER_H

#include "catalog/writer.h"
#include "scrub/backing.h"
#include "scrub/plan.h"
#include "scrub/stored_path.h"
#include "scrub/target.h"

struct tracker {
    const struct plan *plan;
    struct scrub_target *target; /* held */
    struct backing backing;
    struct catalog catalog;        /* for reading */
    pthread_mutex_t reading_lock;  /* a leaf, for the threads in tracked_load_row */
    struct catalog_writer *writer; /* NULL for a task that stores nothing */
    struct lookup lookup;
    struct lookup writers_lookup;
    struct path_encrypter encrypter;
    int64_t began_ns;
};

/* Returns NULL if the task needs none or cannot have one. Says why, if the user would care. */
struct tracker *tracker_open(const struct plan *plan, struct scrub_target *target);

/* No tracked file may be left. Returns 0, or the catalogue's failure, which is logged. */
int tracker_close(struct tracker *tracker);

/* A shard has no writer, since it leaves the catalogue to the import. It may have no catalogue. */
static inline bool tracker_takes_results(const struct tracker *tracker)
{
    return tracker->writer || tracker->plan->shard.count;
}

/*
 * verify needs a row only as the witness of a file without a record. Reading them all would hold up
 * the walk, so tracked_load_row is then the catalogue's only user.
 */
static inline bool tracker_defers_rows(const struct tracker *tracker)
{
    return tracker->plan->task == TASK_VERIFY && !tracker_takes_results(tracker);
}

/* Fills in who asked, and when the command began unless change.began_ns is set. */
void tracker_post(struct tracker *tracker, struct change change);

/* Returns once the catalogue holds all that the daemon and this command have posted. */
int tracker_flush(struct tracker *tracker);

/* Gives absent files the paths that stored_path_renew finds. */
void tracker_renew_paths(struct tracker *tracker, const char *scope);

/* After a walk of the scope: what was not found is now either moved or missing. */
void tracker_settle(struct tracker *tracker, const char *scope);

struct tracked_file {
    struct tracker *tracker;
    bool has_row;
    struct catalog_row row; /* as it was before */
    struct file_stat stat;  /* its inode is 0 until that is known */
    int64_t began_ns;
    char path[];
};

/* row may be NULL. Returns NULL when out of memory. */
struct tracked_file *tracker_follow(struct tracker *tracker, const char *path,
                                    const struct catalog_row *row);

/* The same for a file whose row is still to be found. */
struct tracked_file *tracker_follow_path(struct tracker *tracker, const char *path);

/* These four accept NULL. The first takes the file as the job has found it. */
void tracked_found(struct tracked_file *tracked, int fd, const struct stat *st);

/* For a file that may need a witness. It does nothing unless the tracker defers rows. */
void tracked_load_row(struct tracked_file *tracked);

struct witness tracked_witness(const struct tracked_file *tracked);

void tracked_post(const struct tracked_file *tracked, const struct observation *observation);

void tracked_post_progress(const struct tracked_file *tracked, const struct pass_result *result,
                           struct resume_point resume);

/* What tracked_end would post, for a shard to print. It borrows the path. */
struct shard_check tracked_export(const struct tracked_file *tracked,
                                  const struct file_result *result);

/* Posts the result, and frees the tracked file. Accepts NULL. */
void tracked_end(struct tracked_file *tracked, const struct file_result *result);

#endif
