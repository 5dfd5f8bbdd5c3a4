/*
 * Users' attributes on a volume that hides names. Each is stored under a keyed hash of its name,
 * and the value holds the name too. The calls work as the system's do, and return a negative errno.
 */
#ifndef SUMFS_STORE_HIDDEN_USER_XATTRS_H
#define SUMFS_STORE_HIDDEN_USER_XATTRS_H

#include <linux/limits.h>

#include "store/volume.h"

/* Whether an attribute of this name is encrypted there. The kernel must understand the others. */
bool user_xattr_is_hidden(const struct volume *volume, const char *name);

/* -EBADMSG if it does not decrypt. */
int user_xattr_get(const struct volume *volume, int fd, const char *name, void *value,
                   size_t capacity);
int user_xattr_set(const struct volume *volume, int fd, const char *name, const void *value,
                   size_t length, int flags);
int user_xattr_remove(const struct volume *volume, int fd, const char *name);

/*
 * The name of a stored attribute. -ENODATA if it is not one of these. With -EBADMSG it still sets a
 * name, under which the attribute can be removed.
 */
int user_xattr_name(const struct volume *volume, int fd, const char *stored,
                    char name[XATTR_NAME_MAX + 1]);

#endif
