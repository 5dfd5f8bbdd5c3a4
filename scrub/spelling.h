/*
 * Matches the listed names that no file has to the files that spell them otherwise: with slashes
 * for backslashes, with accents composed or decomposed, or without the leading directories of an
 * absolute Windows path. A file that the list names exactly is matched to nothing else.
 */
#ifndef SUMFS_SCRUB_SPELLING_H
#define SUMFS_SCRUB_SPELLING_H

#include "base/list.h"
#include "base/map.h"
#include "manifest/index.h"
#include "scrub/resolve.h"

struct absent_name {
    struct list link;
    const char *name; /* as listed */
    int error;        /* of looking for that */
    bool reported;    /* the caller's to set */

    /* Set by spellings_match. */
    const char *path; /* of the one file that fits, or NULL */
    bool ambiguous;   /* several files fit, or the file fits clashing lines */
    struct absent_name *next_for_path;
};

struct spellings {
    const struct manifest_index *list;
    struct list absent; /* in the order of spellings_add */
    struct map by_name, by_path;
    bool matched;
};

void spellings_init(struct spellings *spellings, const struct manifest_index *list);
void spellings_destroy(struct spellings *spellings);

/* Whether a file could be matched to the name. */
bool spelling_may_vary(const char *name);

/* Before spellings_match. Returns NULL when out of memory. */
struct absent_name *spellings_add(struct spellings *spellings, const char *name, int error);

/* Once, after every absent name was added. Returns the number that it matched, or -ENOMEM. */
int64_t spellings_match(struct spellings *spellings, const struct resolver *resolver);

struct absent_name *spellings_find(const struct spellings *spellings, const char *name);

/* The first of the names that were matched to this path, or NULL. */
struct absent_name *spellings_find_path(const struct spellings *spellings, const char *path);

/* What the list claims of a file, under its own name or those matched to it. */
struct expectation spellings_expect(const struct spellings *spellings, const char *path);

#endif
