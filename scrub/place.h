/* From a path that the user or a list gave to its directory and its site. */
#ifndef SUMFS_SCRUB_PLACE_H
#define SUMFS_SCRUB_PLACE_H

#include <limits.h>

#include "scrub/site.h"
#include "scrub/walk.h"

struct place {
    struct folder *folder;   /* O_PATH: the directory itself, or the one that holds name */
    char name[NAME_MAX + 1]; /* empty for a directory */
    mode_t mode;
};

/* Remembers the last directory, since lists name one directory's files in a row. */
struct place_finder {
    int base_fd; /* what relative paths start from */
    char *prefix;
    struct folder *folder;
};

/* follow is for the last component only. On success the caller drops place->folder. */
int place_find(struct place_finder *finder, const char *path, bool follow, struct place *place);

void place_finder_clear(struct place_finder *finder);

/* Whether the directory is the ancestor, or below it on the same filesystem. */
bool place_is_within(int fd, struct inode_key ancestor);

/* Whether the directory is a .sumfs, or below one. */
bool place_is_bookkeeping(int fd);

#endif
