/* The targets of symbolic links on a volume that hides names. */
#ifndef SUMFS_STORE_HIDDEN_LINK_TARGETS_H
#define SUMFS_STORE_HIDDEN_LINK_TARGETS_H

#include <limits.h>

#include "store/volume.h"

struct link_target {
    char text[PATH_MAX + 1];
};

/* What to store for a new link. */
int link_target_prepare(struct volume *volume, const char *plain, struct link_target *stored);

/* As readlinkat. volume may be NULL, or one that hides nothing. -EBADMSG if it does not decrypt. */
int link_target_read(const struct volume *volume, int at_fd, const char *name,
                     struct link_target *plain);

#endif
