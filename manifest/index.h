/* A whole manifest in memory, compactly, with the lines for one file merged. It never changes. */
#ifndef SUMFS_MANIFEST_INDEX_H
#define SUMFS_MANIFEST_INDEX_H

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

struct manifest_index;

/*
 * Names each bad line by number. path is where the stream came from, or NULL for standard input;
 * the names of a sidecar or a BagIt manifest depend on it. Absolute names below directory, if that
 * is given, become relative to it. A list that cannot be read to its end, or has no usable line, is
 * a logged failure. asked_algs tell apart digests of one length, where the list's name does not.
 */
int manifest_index_load(struct manifest_index **out, FILE *stream, const char *path,
                        const char *directory, unsigned asked_algs);

/* Accepts NULL. */
void manifest_index_free(struct manifest_index *list);

size_t manifest_index_count(const struct manifest_index *list);
uint64_t manifest_index_bad_lines(const struct manifest_index *list);

/* Whether, in every usable line, nothing but the digest's length told its algorithm. */
bool manifest_index_is_untagged(const struct manifest_index *list);

/* Whether such a line was taken for BLAKE3 or SHA-512, which the list's name does not confirm. */
bool manifest_index_is_doubtful(const struct manifest_index *list);

/* In the order of their first lines. The caller frees the name, which is NULL without memory. */
char *manifest_index_get(const struct manifest_index *list, size_t index, struct expectation *out);

struct expectation manifest_index_find(const struct manifest_index *list, const char *name);

#endif
