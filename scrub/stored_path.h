/* From a path as it is shown to the one that the catalogue has, which holds names as stored. */
#ifndef SUMFS_SCRUB_STORED_PATH_H
#define SUMFS_SCRUB_STORED_PATH_H

#include "scrub/backing.h"
#include "store/hidden/entry_names.h"

/* Remembers the last directory, since the next path is likely to be in it too. */
struct path_encrypter {
    /* Set by the caller. The catalogue, if any, knows the ids of directories that are gone. */
    const struct backing *backing;
    struct catalog *catalog;

    char *shown, *stored; /* the directory, from base on and from the root */
    size_t base_bytes;
    struct hidden_directory directory;
};

/*
 * Joins a catalogued directory and a way from there, which may be empty. Sets *path for the caller
 * to free. -ENOENT says that no catalogued file can have it.
 */
int stored_path_join(struct path_encrypter *encrypter, const char *base, const char *shown,
                     char **path);

/*
 * A directory that is made anew has another id, so the same names are stored otherwise in it.
 * Returns what a catalogued path is today, as far as its directories exist, or NULL if the same.
 */
char *stored_path_renew(struct path_encrypter *encrypter, const char *path);

void path_encrypter_clear(struct path_encrypter *encrypter);

#endif
