/* Tells a backing inode from an earlier one that had the same number. */
#ifndef SUMFS_FS_IDENTITY_H
#define SUMFS_FS_IDENTITY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Whether a filesystem gives an inode the same file handle, if any, for as long as it exists. */
struct handle_support {
    dev_t device;
    bool persistent;
    uint32_t type;      /* from statfs */
    uint64_t subvolume; /* on btrfs */
};

struct identity {
    uint64_t hash;
    /*
     * The inode's generation and number, in 32 bits each, if identity_open can find it by those.
     * Otherwise 0.
     */
    uint64_t lasting_id;
};

/* Asks about the filesystem that holds fd, so that identity_read need not. */
int identity_probe(int fd, struct handle_support *support);

/*
 * Gives the inode's attributes, and a hash of what never changes in its life: its file handle,
 * which holds the generation number, its type and its device number. Where there are no persistent
 * handles, a symbolic link's target stands in, and the other kinds have only the latter two.
 * fd may be O_PATH, and on another filesystem than the one that is known.
 */
int identity_read(int fd, const struct handle_support *known, struct stat *st,
                  struct identity *identity);

/* Returns an O_PATH descriptor, or -ESTALE. It takes root. The caller checks whose it is. */
int identity_open(int mount_fd, const struct handle_support *known, uint64_t lasting_id);

#endif
