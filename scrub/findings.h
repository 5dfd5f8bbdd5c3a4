/*
 * Findings arrive from many threads, and are counted and reported in the order of their tickets.
 * Hard links share one finding, so that the file is read once.
 */
#ifndef SUMFS_SCRUB_FINDINGS_H
#define SUMFS_SCRUB_FINDINGS_H

#include "base/list.h"
#include "scrub/plan.h"

struct ticket {
    struct finding finding;
    bool listed;
    uint64_t size_bytes, bytes_read;

    /* The rest is the queue's own. */
    struct list link;
    bool done;
    struct twins *twins;      /* if it answers for other links too */
    struct ticket *next_twin; /* while it waits for such an answer */
    char path[];
};

struct findings {
    const struct plan *plan;

    /* The lock guards all that follows, and is held while a finding is reported. */
    pthread_mutex_t lock;
    pthread_cond_t room;
    struct list tickets;
    size_t held_bytes;
    struct map twins;
    struct map rejected; /* inodes that differ from the list */
    struct totals totals;
};

void findings_init(struct findings *findings, const struct plan *plan);

/* Every ticket must have been handed in. */
void findings_destroy(struct findings *findings);

/* Waits while too many findings are held up behind a slow one. Failure is logged and counted. */
struct ticket *findings_ticket(struct findings *findings, const char *path);

/* Takes the ticket, and its finding's damage. */
void findings_hand_in(struct findings *findings, struct ticket *ticket);

/* Returns true, and takes the ticket, if another link of the file gives the answer. */
bool findings_share(struct findings *findings, struct ticket *ticket, const struct stat *st);

/* Notes that the file differs from the list, so that it is not recorded under another name. */
int findings_reject(struct findings *findings, struct inode_key key);
bool findings_was_rejected(struct findings *findings, struct inode_key key);

struct totals findings_totals(struct findings *findings);

#endif
