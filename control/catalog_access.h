/*
 * CONTROL_CATALOG, for both ends: how a command gets at the catalogue and the backing directory of
 * a mount, which may hide them. The daemon answers only root and the user who mounted.
 */
#ifndef SUMFS_CONTROL_CATALOG_ACCESS_H
#define SUMFS_CONTROL_CATALOG_ACCESS_H

#include "base/map.h"
#include "control/codec.h"

/* The keys to an encrypted volume's catalogue, and to its names or else zeros. */
struct catalog_secrets {
    struct file_secret *catalog, *names;
};

struct catalog_access {
    struct inode_key root; /* the backing directory */
    char path[PATH_MAX];   /* of the directory that was asked, from the root */
};

/*
 * For a command, with a directory in the mount. With flush, the daemon first commits what it has
 * for the catalogue. secrets may be NULL.
 */
int control_get_catalog(int fd, bool flush, struct catalog_access *access,
                        const struct catalog_secrets *secrets);

/* Returns a descriptor of the backing directory, which has this path unless a mount hides it. */
int control_open_backing(int fd, const char *path, struct inode_key root);

/* For the daemon. The first returns as a decoder does. The second sends root_fd if that is asked.
 */
int wire_decode_catalog_query(const struct wire_catalog *wire, bool *flush);
int wire_answer_catalog(struct wire_catalog *wire, int root_fd, const char *path,
                        const struct catalog_secrets *secrets);

#endif
