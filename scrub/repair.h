/* Repairing one damaged file from its second copy, which is only ever read. */
#ifndef SUMFS_SCRUB_REPAIR_H
#define SUMFS_SCRUB_REPAIR_H

#include "scrub/file.h"
#include "scrub/plan.h"

/* The copy of the tree, or of the one file. */
struct repair_source {
    const char *path;
    int fd; /* O_PATH */
    bool is_tree;
};

/* Logs its failure. */
int repair_source_open(struct repair_source *source, const char *path);

/* Returns an O_PATH descriptor of what has this path within the tree, or of the one file. */
int repair_source_find(const struct repair_source *source, const char *path);

/* One file that is damaged. */
struct repair_job {
    const struct plan *plan;
    const struct repair_source *source;
    struct scrub_file *file;
    const char *name;                   /* its path within the tree */
    const struct pass_request *request; /* that found the damage */
};

/*
 * *result is what that request found, and becomes what is true afterwards. Returns whether the file
 * was repaired, or in a dry run would be. Whatever keeps it from that is logged.
 */
bool repair_file(const struct repair_job *job, struct pass_result *result);

#endif
