/* The globs of --exclude. One matches a file's or folder's name, or its path. */
#ifndef SUMFS_SCRUB_FILTER_H
#define SUMFS_SCRUB_FILTER_H

#include <stdbool.h>
#include <stddef.h>

struct filter {
    const char **globs;
    size_t count;
};

/* Tidies the glob in place, and keeps it. globs must have room. */
void filter_add(struct filter *filter, char *glob);

/* A path as it is shown. Its tail, from base_bytes on, is relative to the tree being worked on. */
struct tree_path {
    const char *text;
    size_t base_bytes;
};

static inline const char *tree_path_relative(struct tree_path path)
{
    return path.text + path.base_bytes;
}

/* For a walk, which has already asked about the folders above. */
bool filter_excludes_last(const struct filter *filter, struct tree_path path);

/* Also asks about each folder in the relative part. */
bool filter_excludes(const struct filter *filter, struct tree_path path);

#endif
