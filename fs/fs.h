/* The mount: a volume served through FUSE. */
#ifndef SUMFS_FS_FS_H
#define SUMFS_FS_FS_H

#include <sys/mount.h>

#include "cache/cache.h"

#define FS_PASSED_MAX 64

struct fs_options {
    const char *point; /* canonical */
    bool read_only, strict, nolist;
    unsigned long flags;        /* those of mount(2) that were asked for, but MS_RDONLY */
    unsigned algs, block_shift; /* as given to the cache */
    unsigned max_read_bytes;    /* 0 for no limit */
    struct mount_catalog *catalog;
    unsigned passed_count;
    const char *passed[FS_PASSED_MAX]; /* options that libfuse reads */
};

struct fs;

/* Holds back the signals that end a mount, for fs_serve. Call it before any thread starts. */
void fs_block_signals(void);

/* The arguments outlive the mount. Logs one line on failure, and leaves nothing mounted. */
int fs_mount(struct fs **out, struct volume *volume, struct batcher *batcher, struct cache *cache,
             const struct fs_options *options);

/* Answers requests until an unmount, SIGTERM, SIGINT or SIGHUP. Logs a failure. */
int fs_serve(struct fs *fs);

/* Unmounts if that is still to do, and puts every file. Accepts NULL. */
void fs_close(struct fs *fs);

#endif
