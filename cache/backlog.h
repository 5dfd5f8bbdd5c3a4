/*
 * The files of a mount whose parity is to be built in the background, and the thread that does it.
 * It holds a reference to each. Its lock comes before the index's. All calls accept a cache that
 * has no backlog.
 */
#ifndef SUMFS_CACHE_BACKLOG_H
#define SUMFS_CACHE_BACKLOG_H

#include "cache/internal.h"

int backlog_start(struct cache *cache);

/* Builds all that is left first. */
void backlog_stop(struct cache *cache);

/* The file's parity may no longer be current. */
static inline void backlog_note_change(struct file *file)
{
    file->backlog.changed = true;
}

/* No lock. A user lets go of the file. With too many waiting, the caller builds its parity. */
void backlog_note_close(struct file *file);

#endif
