/* The set-ID bits and capabilities that a write takes from a file, and that healing puts back. */
#ifndef SUMFS_STORE_PRIVILEGES_H
#define SUMFS_STORE_PRIVILEGES_H

#include <linux/capability.h>
#include <sys/types.h>

/* A zeroed one restores nothing. */
struct privileges {
    mode_t mode;
    ssize_t capability_bytes;
    struct vfs_ns_cap_data capability;
};

struct privileges privileges_of(int fd);
int privileges_restore(int fd, const struct privileges *privileges);

#endif
