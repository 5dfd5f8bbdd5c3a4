/* Opening and closing the catalogue, and starting afresh when it is damaged or gone. */
#ifndef SUMFS_CATALOG_DATABASE_H
#define SUMFS_CATALOG_DATABASE_H

#include "base/clock.h"
#include "catalog/sql.h"

/* How long another program may keep it locked before that is a failure. */
#define CATALOG_BUSY_LIMIT_NS (60 * SECOND_NS)

enum catalog_use {
    CATALOG_USE,    /* -ENOENT if there is none */
    CATALOG_CREATE, /* makes one if there is none, or if this one is damaged */
    CATALOG_CHECK,  /* the same, and reads all of it to look for damage */
};

/* Returns catalog->error. The catalogue is to be closed whatever that is. */
int catalog_open(struct catalog *catalog, const struct catalog_location *location,
                 enum catalog_use use);

/* Opens it for CATALOG_USE, unless it is open, has not failed, and was not replaced since. */
void catalog_reuse(struct catalog *catalog, const struct catalog_location *location,
                   uint64_t busy_limit_ns);

/* If it was found damaged, moves it out of the way and says so. Returns whether it did. */
bool catalog_set_aside(struct catalog *catalog);

/* Says why catalog->error is set, as LOG_ERR or LOG_WARNING. */
void catalog_log_failure(const struct catalog *catalog, int priority);

void catalog_close(struct catalog *catalog);

#endif
