/* The course of `sumfs scrub`: take stock, record what is new, verify what is due, and report. */
#ifndef SUMFS_SCRUB_PATROL_H
#define SUMFS_SCRUB_PATROL_H

#include "scrub/context.h"

void patrol_run(struct scrub_ctx *ctx, const char *operand);

#endif
