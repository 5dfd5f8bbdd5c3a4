/*
 * Putting right bytes in the place of damaged ones. That is no modification, so the file keeps its
 * mtime. All calls are exclusive.
 */
#ifndef SUMFS_CACHE_REWRITE_H
#define SUMFS_CACHE_REWRITE_H

#include "cache/internal.h"
#include "store/privileges.h"

struct rewrite {
    struct file *file;
    struct content content; /* the file's, with a descriptor that can write */
    struct privileges privileges;
};

/*
 * On success rewrite_end must follow, and until then nothing may ask the stat overlay. -EAGAIN says
 * that the file has been edited outside since it was last looked at.
 */
int rewrite_begin(struct rewrite *rewrite, struct file *file);

/* Also keeps the set-ID bits and capabilities that a write takes away. Not for a user's bytes. */
void rewrite_keep_privileges(struct rewrite *rewrite);

/* Writes up to a sector's worth of stored bytes, from a sector's start. */
int rewrite_sector(struct rewrite *rewrite, const uint8_t sector[4096], struct range stored);

/* Lengthens the backing file with a hole, if it is shorter than this. */
int rewrite_extend(struct rewrite *rewrite, uint64_t stored_size);

/* Returns error, or else its own. */
int rewrite_end(struct rewrite *rewrite, int error);

/* Gives the file its recorded size, unless data is missing from its end, and its rightful mtime. */
int rewrite_size_and_mtime(struct file *file);

#endif
