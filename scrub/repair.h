/* Repairing one damaged file from its second copy. */
#ifndef SUMFS_SCRUB_REPAIR_H
#define SUMFS_SCRUB_REPAIR_H

#include "scrub/copy.h"
#include "scrub/file.h"
#include "scrub/plan.h"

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
