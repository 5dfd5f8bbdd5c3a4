/* A whole manifest in memory, compactly, with the lines for one file merged. It never changes. */
#ifndef SUMFS_SCRUB_CHECKLIST_H
#define SUMFS_SCRUB_CHECKLIST_H

#include <stdio.h>

#include "kernels/digest.h"

/* What is claimed of one file. */
struct expectation {
    unsigned algs; /* 0 for a file that is not listed */
    struct digests digests;
    int64_t size_bytes; /* -1 for any */
    bool contradictory; /* two claims differ, so no content can satisfy them */
};

#define EXPECTATION_NONE ((struct expectation){.size_bytes = -1})

void expectation_add(struct expectation *expectation, unsigned algs, const struct digests *digests);

struct checklist;

/*
 * Names each bad line by number, under this title. Absolute names below directory, if that is
 * given, become relative to it. A list that cannot be read to its end, or has no usable line, is a
 * logged failure.
 */
int checklist_load(struct checklist **out, FILE *stream, const char *title, const char *directory);

/* Accepts NULL. */
void checklist_free(struct checklist *list);

size_t checklist_count(const struct checklist *list);
uint64_t checklist_bad_lines(const struct checklist *list);

/* In the order of their first lines. The caller frees the name, which is NULL without memory. */
char *checklist_get(const struct checklist *list, size_t index, struct expectation *out);

struct expectation checklist_find(const struct checklist *list, const char *name);

#endif
