/* Finds equal files, or equal blocks, from their stored digests. */
#ifndef SUMFS_SCRUB_DUPES_DUPES_H
#define SUMFS_SCRUB_DUPES_DUPES_H

#include "scrub/context.h"

void dupes_run(struct scrub_ctx *ctx);

#endif
