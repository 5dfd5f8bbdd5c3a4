/* Mount points, seen from outside the daemon. Each failure is logged as one line. */
#ifndef SUMFS_FS_POINT_H
#define SUMFS_FS_POINT_H

#include "base/io.h"
#include "scrub/control.h"
#include "store/lock.h"

/* Checks that backing can be mounted at point, and makes both canonical. */
int point_prepare(const char *backing, const char *point, struct io_path *real_backing,
                  struct io_path *real_point);

/* Finds the sumfs mount, live or dead, at exactly this path. */
int point_find(const char *path, struct lock_mount *mount);

/* Whether the path is in a FUSE mount whose daemon is gone. */
bool point_is_dead(const char *path);

/* Returns a descriptor for control requests to the mount that holds this directory. */
int point_open(const char *path, struct control_status *status);

int point_unmount(const char *point);

#endif
