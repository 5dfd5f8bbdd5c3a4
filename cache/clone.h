/*
 * The steps of an EDIT_CLONE, which shares its source's extents and takes over their digests.
 * Source and file are both held exclusively.
 */
#ifndef SUMFS_CACHE_CLONE_H
#define SUMFS_CACHE_CLONE_H

#include "cache/edit.h"

/* For one edit, during which nobody can read the source. */
#define CLONE_MAX_BYTES (256 * MIB)

/* Returns whether the digests vouch for the source, and cuts the range to what can be shared. */
bool clone_prepare_source(struct file *source, struct range *range);

/* Whether the edit appends whole blocks to this VALID file. */
bool clone_fits(const struct file *file, const struct edit *edit);

int clone_content(struct file *file, const struct edit *edit);
int clone_entries(struct file *file, const struct edit *edit);

#endif
