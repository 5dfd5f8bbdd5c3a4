/* The attributes that sumfs computes. The kernel has checked the caller's permission to read. */
#ifndef SUMFS_FS_VIRTUAL_XATTR_H
#define SUMFS_FS_VIRTUAL_XATTR_H

#include "fs/request.h"

/* Room for every name that virtual_xattr_list gives. */
#define VIRTUAL_XATTR_LIST_BYTES (DIGEST_ALGS * (sizeof("user.") - 1 + DIGEST_NAME_BYTES))

/* Whether the mount answers for the name, and neither shows nor removes the backing file's. */
bool virtual_xattr_owns(const struct fs *fs, const char *name);

/* As getxattr, with a negative errno. With no capacity it reads no data, and may overestimate. */
int virtual_xattr_get(fuse_req_t req, const struct target *target, const char *name, char *value,
                      size_t capacity);

/* Writes the names to be listed, each with its NUL, and returns their length. */
size_t virtual_xattr_list(fuse_req_t req, const struct target *target, char *names);

/*
 * Whether setting this value is to do nothing. Under a name that only the hash setting makes ours,
 * that is so just for a copy of the digest: anything else is a user's own, and must be stored.
 */
bool virtual_xattr_takes(fuse_req_t req, const struct target *target, const char *name,
                         const char *value, size_t length);

#endif
