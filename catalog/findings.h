/* What a change that is about one file makes of its row. An event marks each change of state. */
#ifndef SUMFS_CATALOG_FINDINGS_H
#define SUMFS_CATALOG_FINDINGS_H

#include "catalog/change.h"

/* Tells whether a path is a file now. NULL where no mount can change that meanwhile. */
struct probe {
    bool (*exists)(void *context, const char *path);
    void *context;
};

void findings_apply(struct catalog *catalog, const struct change *change,
                    const struct probe *probe);

/* Whether CHANGE_FOUND would alter the row, which is NULL if there is none. */
bool findings_stat_is_news(const struct catalog_row *row, const struct file_stat *stat);

#endif
