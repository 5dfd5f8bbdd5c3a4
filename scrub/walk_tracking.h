/* Keeps the catalogue in step with one walk of a tree command. */
#ifndef SUMFS_SCRUB_WALK_TRACKING_H
#define SUMFS_SCRUB_WALK_TRACKING_H

#include "scrub/context.h"

/* Sets ctx->walk_tracking if the directory has a catalogue. top is as for walk_tree. */
void walk_tracking_begin(struct scrub_ctx *ctx, int fd, const char *top);

/* The rest do nothing without one. Returns NULL for a file that is not to be tracked. */
struct tracked_file *walk_tracking_meet(struct scrub_ctx *ctx, const struct scrub_target *target,
                                        const char *shown);

/* The walk has not listed this directory. */
void walk_tracking_spare(struct scrub_ctx *ctx, const char *shown);

/* Takes in what has moved and what is missing. */
void walk_tracking_end(struct scrub_ctx *ctx);

#endif
