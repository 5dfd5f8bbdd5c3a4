/* Where one filesystem ends within a tree, and how to look past that without hanging. */
#ifndef SUMFS_SCRUB_BOUNDARY_H
#define SUMFS_SCRUB_BOUNDARY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

enum boundary {
    BOUNDARY_NONE,
    BOUNDARY_SUBVOLUME, /* another device number within one mount, as btrfs gives */
    BOUNDARY_MOUNT,     /* also a bind mount of the same filesystem, or an automount point */
};

/*
 * These two ask nothing of the filesystem behind the boundary, which may be dead, hung or someone
 * else's. They return an enum boundary or a negative errno.
 */

/* An empty name stands for at_fd itself. */
int boundary_of_directory(int at_fd, const char *name, dev_t parent_device);

/* Also gives the file's device, which says nothing: on overlayfs it is not its directory's. */
int boundary_of_file(int fd, dev_t *device);

/*
 * Returns 0 if what is mounted on the name answers, or else its error, -ETIMEDOUT after ten
 * seconds, or -EINTR after an interrupt or once *stop is set. stop may be NULL.
 */
int boundary_probe(int at_fd, const char *name, mode_t type, const atomic_bool *stop);

/* Of a directory that is open. */
bool boundary_is_read_only(int fd);

#endif
