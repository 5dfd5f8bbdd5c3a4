/* Open files and directories. */
#ifndef SUMFS_FS_HANDLE_H
#define SUMFS_FS_HANDLE_H

#include <dirent.h>

#include "cache/repair.h"
#include "fs/request.h"

struct handle {
    struct list link; /* in the mount's, since an unmount may drop the last releases */
    struct target target;
    atomic_uint references;

    /* A regular file. */
    struct file *file;
    unsigned file_flags;
    struct sync_cursor sync_cursor;
    bool readable;
    bool direct;         /* it bypasses the kernel's page cache */
    bool unchecked;      /* a strict mount let it open without asking whether the file is known */
    bool append_only;    /* the file was, when it was opened for writing */
    bool size_was_stale; /* the kernel had another size than the file when it was opened */

    /* Guards the rest. It is taken before any other lock. */
    pthread_mutex_t lock;
    struct file_repair *repair;
    struct file *repaired; /* got with repaired_flags, while there is a repair */
    unsigned repaired_flags;
    DIR *stream;
    off_t position;
    const struct dirent *pending; /* read from the stream, but it did not fit */
};

static inline struct handle *handle_of(const struct fuse_file_info *info)
{
    return (struct handle *)(uintptr_t)info->fh;
}

/* Opens a regular file as info->flags ask, and fills in info. Takes over the target, always. */
int handle_start(fuse_req_t req, const struct target *target, bool created,
                 struct fuse_file_info *info);

/* Ends the handle's repair. Returns as file_repair_end does. */
int handle_end_repair(struct handle *handle, struct repair_outcome *outcome);

void handle_put(struct handle *handle);
void handle_put_all(struct fs *fs);

#endif
