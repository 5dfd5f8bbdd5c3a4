/* verify and repair with --no-key, for one file. */
#ifndef SUMFS_SCRUB_KEYLESS_H
#define SUMFS_SCRUB_KEYLESS_H

#include "scrub/repair.h"

/* Sets outcome, or returns an error. job->request is not used. */
int keyless_examine(const struct repair_job *job, struct file_result *outcome,
                    uint64_t *bytes_read);

#endif
