/* The attributes that sumfs computes. The kernel has checked the caller's permission to read. */
#ifndef SUMFS_FS_COMPUTED_H
#define SUMFS_FS_COMPUTED_H

#include "fs/request.h"

/* Room for every name that computed_list gives. */
#define COMPUTED_LIST_BYTES (DIGEST_ALGS * sizeof("user.sha256"))

/* Whether the name is sumfs's own, and so never read from or written to the backing file. */
bool computed_owns(const char *name);

/* As getxattr, with a negative errno. With no capacity it reads no data, and may overestimate. */
int computed_get(fuse_req_t req, const struct target *target, const char *name, char *value,
                 size_t capacity);

/* Writes the names to be listed, each with its NUL, and returns their length. */
size_t computed_list(fuse_req_t req, const struct target *target, char *names);

/* Logs a value that someone tried to set, if it differs from the digest at hand. */
void computed_compare(const struct target *target, const char *name, const char *value,
                      size_t length);

#endif
