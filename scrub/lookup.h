/* Finding the directories of catalogued paths again, at any depth and through no symbolic link. */
#ifndef SUMFS_SCRUB_LOOKUP_H
#define SUMFS_SCRUB_LOOKUP_H

#include "scrub/walk.h"

/* Remembers the last directory, since the next path is likely to be in it too. */
struct lookup {
    /* Set by the caller. */
    int top_fd;
    bool cross_mounts;

    struct folder *folder; /* O_PATH; NULL after an error */
    size_t reached_bytes;  /* so much of the path leads to a directory, */
    size_t mount_bytes;    /* and so much to the last mount point on the way */

    char *directory;
    int error;
};

/* Sets folder to the directory that holds path. -EXDEV is a mount point that is not crossed. */
int lookup_parent(struct lookup *lookup, const char *path);

void lookup_clear(struct lookup *lookup);

#endif
