/* Rows follow the names that are removed and renamed through the mount. */
#ifndef SUMFS_CATALOG_NAMES_H
#define SUMFS_CATALOG_NAMES_H

#include "catalog/change.h"

/* Each takes the change of its name. The first also takes an accepted loss. */
void names_remove(struct catalog *catalog, const struct change *change);
void names_rename(struct catalog *catalog, const struct change *change);
void names_exchange(struct catalog *catalog, const struct change *change);
void names_reencrypt(struct catalog *catalog, const struct change *change);

/* A name that the catalogue has seen in this directory, for the caller to free, or NULL. */
char *names_find_child(struct catalog *catalog, const char *directory);

#endif
