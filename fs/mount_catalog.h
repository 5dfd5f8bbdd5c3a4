/* What a mount tells its catalogue: damage, healing, and the names that are removed or moved. */
#ifndef SUMFS_FS_MOUNT_CATALOG_H
#define SUMFS_FS_MOUNT_CATALOG_H

#include "cache/cache.h"
#include "catalog/change.h"
#include "control/protocol.h"
#include "fs/node.h"

struct mount_catalog;

/* Logs its failure. It outlives the cache, and the volume outlives it. */
int mount_catalog_open(struct mount_catalog **out, const struct volume *volume);

/* Commits what is left. Accepts NULL. */
void mount_catalog_close(struct mount_catalog *catalog);

const struct cache_observer *mount_catalog_observer(const struct mount_catalog *catalog);

/* A name that goes, or moves from old to now. */
struct name_change {
    enum change_kind kind;
    const struct dentry *old, *now; /* now is NULL for a removal */
    bool moves_directory;
    uid_t uid;
    int64_t began_ns;
};

/* These bracket the system call, so that no directory above moves between it and the report. */
void mount_catalog_begin(struct mount_catalog *catalog, struct name_change *change);
void mount_catalog_end(struct mount_catalog *catalog, const struct name_change *change, bool done);

/* Answers CONTROL_CATALOG, which came on this backing inode. */
int mount_catalog_answer(struct mount_catalog *catalog, int fd, struct wire_catalog *wire);

#endif
