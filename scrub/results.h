/*
 * Results arrive from many threads, and are counted and reported in the order of their slots.
 * Hard links share one result, so that the file is read once.
 */
#ifndef SUMFS_SCRUB_RESULTS_H
#define SUMFS_SCRUB_RESULTS_H

#include "base/list.h"
#include "scrub/tracker.h"

struct result_slot {
    struct file_result result;
    struct tracked_file *tracked; /* or NULL */
    bool listed;
    uint64_t size_bytes, bytes_read;

    /* The rest is the queue's own. */
    struct list link;
    bool done;
    struct hardlink_group *group;  /* if it answers for other links too */
    struct result_slot *next_link; /* while it waits for such an answer */
    char path[];
};

struct results {
    const struct plan *plan;

    /* The lock guards all that follows, and is held while a result is reported. */
    pthread_mutex_t lock;
    pthread_cond_t room;
    struct list slots;
    size_t held_bytes;
    struct map hardlink_groups;
    struct map rejected; /* inodes that differ from the list */
    struct totals totals;
};

void results_init(struct results *results, const struct plan *plan);

/* Every slot must have been submitted. */
void results_destroy(struct results *results);

/* Waits while too many results are held up behind a slow one. Failure is logged and counted. */
struct result_slot *results_reserve(struct results *results, const char *path);

/* Takes the slot, its tracked file, and its result's damage and backing path. */
void results_submit(struct results *results, struct result_slot *slot);

/* Returns true, and takes the slot, if another link of the file gives the answer. */
bool results_share(struct results *results, struct result_slot *slot, const struct stat *st);

/* Notes that the file differs from the list, so that it is not recorded under another name. */
int results_reject(struct results *results, struct inode_key key);
bool results_was_rejected(struct results *results, struct inode_key key);

struct totals results_totals(struct results *results);

#endif
