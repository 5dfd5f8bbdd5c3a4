/* A line on the terminal with the work done, its rate and the time left. */
#ifndef SUMFS_CLI_PROGRESS_H
#define SUMFS_CLI_PROGRESS_H

#include "scrub/scrub.h"

#define PROGRESS_ERASE_TO_END "\033[K"

struct progress;

/* Returns NULL unless standard error is a terminal. The others accept that. */
struct progress *progress_start(struct scrub_ctx *ctx, const struct plan *plan);
void progress_stop(struct progress *progress);

/* Bracket other output, which would otherwise be mixed up with the line. */
void progress_lock_and_hide(struct progress *progress);
void progress_unlock(struct progress *progress);

#endif
