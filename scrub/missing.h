/* What a command can do about the files that are gone: accept the loss, or bring them back. */
#ifndef SUMFS_SCRUB_MISSING_H
#define SUMFS_SCRUB_MISSING_H

#include "scrub/context.h"

/* For an operand that is a directory or is gone. */
void missing_accept(struct scrub_ctx *ctx, const char *operand);

/* For `repair --missing`. */
void missing_restore(struct scrub_ctx *ctx, const char *operand);

#endif
