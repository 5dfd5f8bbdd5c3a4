/*
 * Putting right bytes in the place of damaged ones. That is no modification, so the file keeps its
 * mtime, and the set-ID bits and capabilities that a write takes away. All calls are exclusive.
 */
#ifndef SUMFS_CACHE_REWRITE_H
#define SUMFS_CACHE_REWRITE_H

#include <linux/capability.h>

#include "cache/internal.h"

struct rewrite {
    struct file *file;
    struct content content; /* the file's, with a descriptor that can write */
    mode_t mode;
    ssize_t capability_bytes;
    struct vfs_ns_cap_data capability;
};

/* On success rewrite_end must follow, and until then nothing may ask the stat overlay. */
int rewrite_begin(struct rewrite *rewrite, struct file *file);

/* Writes up to a sector's worth of stored bytes, from a sector's start. */
int rewrite_sector(struct rewrite *rewrite, const uint8_t sector[4096], struct range stored);

/* Returns error, or else its own. */
int rewrite_end(struct rewrite *rewrite, int error);

/* Gives the file its recorded size, unless data is missing from its end, and its rightful mtime. */
int rewrite_size_and_mtime(struct file *file);

#endif
