/* Opening and closing the catalogue, and starting afresh when it is damaged or gone. */
#ifndef SUMFS_CATALOG_DATABASE_H
#define SUMFS_CATALOG_DATABASE_H

#include "catalog/sql.h"

enum catalog_use {
    CATALOG_USE,    /* -ENOENT if there is none */
    CATALOG_CREATE, /* makes one if there is none, or if this one is damaged */
    CATALOG_CHECK,  /* the same, and reads all of it to look for damage */
};

/* Returns catalog->error. The catalogue is to be closed whatever that is. */
int catalog_open(struct catalog *catalog, const struct catalog_location *location,
                 enum catalog_use use);

/* Whether it is open, has not failed, and was not replaced since. */
bool catalog_is_current(const struct catalog *catalog);

/* If it was found damaged, moves it out of the way and says so. Returns whether it did. */
bool catalog_set_aside(struct catalog *catalog);

/* Says why catalog->error is set, as LOG_ERR or LOG_WARNING. */
void catalog_log_failure(const struct catalog *catalog, int priority);

void catalog_close(struct catalog *catalog);

#endif
