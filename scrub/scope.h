/* The part of a catalogue that an operand names: a tree, a file, or a path that is gone. */
#ifndef SUMFS_SCRUB_SCOPE_H
#define SUMFS_SCRUB_SCOPE_H

#include "scrub/backing.h"
#include "scrub/unlocker.h"

struct scope {
    char *shown;           /* the operand; a directory's ends in a slash, or is empty */
    struct folder *folder; /* the directory itself, or the nearest one above that exists */
    char *below;           /* the way from there, which is empty for a directory */
    bool exists;

    /* Set by scope_place. */
    const struct backing *backing;
    char *path;          /* from the root, as the catalogue has it */
    size_t folder_bytes; /* so much of that leads to the folder */

    /* The last answer of scope_may_list. */
    char *judged;
    bool may_list;
};

/* These log nothing. scope_close follows either of the first two, whatever it returns. */
int scope_open(struct scope *scope, const char *operand, struct unlocker *unlocker);
int scope_open_directory(struct scope *scope, int fd, const char *shown);
int scope_place(struct scope *scope, const struct backing *backing, struct catalog *catalog);
void scope_close(struct scope *scope);

/* Whether the catalogue has a file in the scope that the caller may learn of. */
bool scope_has_rows(struct scope *scope, struct catalog *catalog);

/* The tail of a catalogued path in the scope, from the scope's folder on. */
const char *scope_from_folder(const struct scope *scope, const char *path);

/* The same from the scope itself on, which is empty for its own path. */
const char *scope_relative(const struct scope *scope, const char *path);

/* The same for a path as a walk of the scope shows it. */
const char *scope_shown_tail(const struct scope *scope, const char *shown);

/* Any path of the catalogue as the user would name it, for the caller to free. */
char *scope_show(const struct scope *scope, const char *path);

/* Its backing path too, if names are hidden, and otherwise NULL. */
char *scope_backing_path(const struct scope *scope, const char *path);

bool scope_excludes(const struct scope *scope, const struct filter *filter, const char *path);

/* Whether the caller could list each directory on the way to this path, as far as they exist. */
bool scope_may_list(struct scope *scope, const char *path);

#endif
