/*
 * A walk over the regular files of a tree: relative to descriptors, through no symlink, into
 * subvolumes, past every .sumfs, and with few descriptors at any depth.
 *
 * It does not examine files, since that would make a cold tree wait for one thread. Whoever opens
 * a file must ask boundary_of_file first.
 */
#ifndef SUMFS_SCRUB_WALK_H
#define SUMFS_SCRUB_WALK_H

#include <stdatomic.h>

#include "scrub/boundary.h"
#include "scrub/filter.h"
#include "scrub/skip.h"
#include "store/volume.h"

#define WALK_SORTING_BYTES ((size_t)32 << 20)

/* An open directory, shared with the threads that will open its files. */
struct folder {
    int fd;
    atomic_uint holds;
};

/* Takes fd, even when it returns NULL for lack of memory. */
struct folder *folder_new(int fd);
struct folder *folder_hold(struct folder *folder);
/* Accepts NULL. */
void folder_drop(struct folder *folder);

/* What the walk passes is valid during the call. */
struct walker {
    const struct filter *filter;
    /* Files come in the byte order of their paths while their folders' names fit in this. */
    size_t memory_bytes;
    bool cross_mounts;

    /* name is the file's in the folder. Where names are hidden, the path has them decrypted. */
    void (*file)(struct walker *walker, void *state, struct folder *folder, const char *name,
                 struct tree_path path);

    /* Optional: the unmounted volume that a folder with this state is in, or NULL. */
    const struct volume *(*volume_of)(void *state);
    /* Optional: an entry whose hidden name or link target does not decrypt. It is walked too. */
    void (*undecrypted)(struct walker *walker, void *state, const char *path);

    /* Optional: a directory that could not be listed, and one that was not entered. */
    void (*fail)(struct walker *walker, const char *path, int error);
    void (*skip)(struct walker *walker, const char *path, enum skip_reason reason);

    /*
     * Optional, and not called for the top. *state is the parent's, and may be replaced for this
     * folder and those below. Returning false skips the folder, and then leave is not called.
     */
    bool (*enter)(struct walker *walker, void **state, int fd, const char *path,
                  enum boundary boundary);
    void (*leave)(struct walker *walker, void *state);

    atomic_bool stop; /* ends the walk, as an interrupt does */
};

/* fd may be an O_PATH descriptor. top.text is empty or ends in a slash, and starts every path. */
void walk_tree(struct walker *walker, void *state, int fd, struct tree_path top);

#endif
