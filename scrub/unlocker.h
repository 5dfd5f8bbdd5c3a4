/* How a command comes by the key to hidden names, when a path first leads into such a volume. */
#ifndef SUMFS_SCRUB_UNLOCKER_H
#define SUMFS_SCRUB_UNLOCKER_H

#include "store/hidden/entry_names.h"

struct unlocker {
    /* Returns the volume with this root, which stays open, or NULL after a logged failure. */
    const struct volume *(*unlock)(struct unlocker *unlocker, int root_fd);
    bool cross_mounts;
};

#define UNLOCKER_FAILED (-EKEYREJECTED)
#define UNLOCKER_FAILED_TEXT "the names there are hidden, and cannot be read without the key"

/*
 * Loads a directory of an unmounted volume that hides its names. For any other, and with a NULL
 * unlocker, it leaves directory->volume NULL.
 */
int unlocker_load(struct unlocker *unlocker, int fd, struct hidden_directory *directory);

#endif
