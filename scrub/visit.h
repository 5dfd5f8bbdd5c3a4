/* From one named path to the work on its file, or on the tree below it. */
#ifndef SUMFS_SCRUB_VISIT_H
#define SUMFS_SCRUB_VISIT_H

#include "scrub/context.h"
#include "scrub/scope.h"

/* Returns the path's target, which ctx->last holds, or NULL if nothing is to be done there. */
struct scrub_target *visit_locate(struct scrub_ctx *ctx, const struct resolved_path *resolved,
                                  const char *path, enum origin origin);

/* Follows a file in the directory that was located last. NULL if it has no catalogue. */
struct tracked_file *visit_track(struct scrub_ctx *ctx, const char *name);

/* Returns NULL, with any failure reported, if there is no catalogue. Close the scope either way. */
struct tracker *visit_open_scope(struct scrub_ctx *ctx, struct scope *scope, const char *operand);

/* Empties ctx->last. */
void visit_forget_directory(struct scrub_ctx *ctx);

/*
 * name is what to open, and candidate has its path and expectation set. Reports every error, and
 * returns 0, except that of a listed name that leads nowhere: it may be spelled otherwise.
 */
int visit_path(struct scrub_ctx *ctx, const char *name, struct candidate candidate,
               enum origin origin);

/* A path from the command line. */
void visit_operand(struct scrub_ctx *ctx, const char *path);

#endif
