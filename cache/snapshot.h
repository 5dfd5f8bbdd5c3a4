/*
 * A digest of a file as it was at one moment, while its writers go on. They first save the old
 * content of the blocks that the reading has not reached.
 */
#ifndef SUMFS_CACHE_SNAPSHOT_H
#define SUMFS_CACHE_SNAPSHOT_H

#include "cache/internal.h"

/*
 * Stores nothing. -EAGAIN says that it could not be done so: too much was overwritten, the file is
 * damaged or not VALID, or it has changed in another way than by an edit.
 */
int snapshot_digest(struct file *file, enum digest_alg alg, const struct cancel *cancel,
                    struct digests *out);

/* Exclusive, just before an edit that may change these bytes. */
void snapshot_save(struct file *file, struct range range);

/* Exclusive, with the state_note_write of that edit. */
void snapshot_note_write(struct file *file);

#endif
