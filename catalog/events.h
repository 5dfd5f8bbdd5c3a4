/* The history: what happened to each file, and when. */
#ifndef SUMFS_CATALOG_EVENTS_H
#define SUMFS_CATALOG_EVENTS_H

#include "catalog/digest.h"

/* Who asked for a change. */
struct actor {
    const char *command;
    uid_t uid;
};

struct catalog_event {
    int64_t time_ns;
    const char *name;
    const char *path;
    const char *old_path; /* NULL but for "moved" */
    struct stored_digest digest;
    struct actor actor;
};

void events_add(struct catalog *catalog, const struct catalog_event *event);

/*
 * Visits the events of a file or tree from this time on, oldest first. They include those that it
 * had under earlier names. No lock is held during a visit.
 */
void events_each(struct catalog *catalog, const char *scope, int64_t since_ns,
                 void (*visit)(void *context, const struct catalog_event *event), void *context);

#endif
