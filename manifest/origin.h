/* What the name and the place of a list say about how to read it. */
#ifndef SUMFS_MANIFEST_ORIGIN_H
#define SUMFS_MANIFEST_ORIGIN_H

#include <limits.h>
#include <stdbool.h>

enum manifest_kind {
    MANIFEST_PLAIN,
    MANIFEST_SIDECAR, /* named after one file, as f.iso.sha256 is */
    MANIFEST_BAG,     /* a BagIt manifest, beside its bagit.txt */
};

/* All zero, it stands for standard input and the working directory. */
struct manifest_origin {
    enum manifest_kind kind;
    const char *path;                      /* of the list, or NULL for standard input */
    const char *directory;                 /* that names are relative to, or NULL */
    char label[NAME_MAX + 1];              /* the algorithm in the list's name, or empty */
    char subject[PATH_MAX + NAME_MAX + 1]; /* the file that a sidecar is named after */
    char bag[PATH_MAX + 1];                /* goes before each name: empty, or ends in a slash */
    unsigned named_algs, asked_algs; /* by the list's name and by --hash; they tell lengths apart */
    bool names_blake2;
    bool predates_rfc; /* the bag's version is below 1.0 */
};

/* path and directory may be NULL, and must outlive the origin. */
void manifest_origin_init(struct manifest_origin *origin, const char *path, const char *directory);

/* Whether a listed name exists. This decides where a line can be read in two ways. */
bool manifest_origin_has_file(const struct manifest_origin *origin, const char *name);

#endif
