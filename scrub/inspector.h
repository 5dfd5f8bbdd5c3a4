/* Carries out the plan's task on single files, on the pool's threads. One thread submits. */
#ifndef SUMFS_SCRUB_INSPECTOR_H
#define SUMFS_SCRUB_INSPECTOR_H

#include "cache/pool.h"
#include "scrub/findings.h"
#include "scrub/repair.h"
#include "scrub/walk.h"

struct inspector {
    const struct plan *plan;
    struct findings findings;
    struct repair_source copy;
    _Atomic(struct pool *) pool; /* NULL until inspector_start */
};

struct candidate {
    struct site *site;
    struct folder *folder;
    const char *name; /* in the folder */
    struct tree_path path;
    struct expectation expectation;
    bool foreign; /* a list led out of the tree, so the file is only compared */
};

/* Does nothing the second time. Logs its failure. */
int inspector_start(struct inspector *inspector);

/* Copies or holds all that it needs. */
void inspector_submit(struct inspector *inspector, const struct candidate *candidate);

/* Reports a path that could not be reached. */
void inspector_fail(struct inspector *inspector, const char *path, bool listed, int error);

#endif
