/* What a change that is about one file makes of its row. An event marks each change of state. */
#ifndef SUMFS_CATALOG_FINDINGS_H
#define SUMFS_CATALOG_FINDINGS_H

#include "catalog/change.h"

/* A file that is being restored has such a name. It gets no row, so it is never taken for moved. */
#define RESTORE_DRAFT_PREFIX ".sumfs-restore-"

/* Tells which file has a path now. `find` is NULL where no mount can change that meanwhile. */
struct probe {
    /* Returns -ENOENT if no regular file has. */
    int (*find)(void *context, const char *path, uint64_t *inode);
    void *context;
};

void findings_apply(struct catalog *catalog, const struct change *change,
                    const struct probe *probe);

/* Whether CHANGE_FOUND would alter the row, which is NULL if there is none. */
bool findings_stat_is_news(const struct catalog_row *row, const struct file_stat *stat);

#endif
