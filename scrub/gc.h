/* Removing bookkeeping from an unmounted volume that is open for writing. */
#ifndef SUMFS_SCRUB_GC_H
#define SUMFS_SCRUB_GC_H

#include "store/stat_overlay.h"
#include "store/volume.h"

struct gc;

/*
 * Lists the tables and parity files before a scan, so that no record has to be read again for those
 * that the scan makes. Returns NULL when out of memory, which the other two accept.
 */
struct gc *gc_begin(struct volume *volume, bool cross_mounts);

/*
 * Removes those of them that no record names, or none if a record cannot be read or the walk skips
 * anything. Every record must have been stored. Logs its failures.
 */
int gc_orphans(struct gc *gc);
void gc_free(struct gc *gc);

/*
 * Returns 1 if the file had a record, else 0 or a negative errno. inode.fd may be O_PATH. sync is
 * for a file whose filesystem gc_everything will not be told of.
 */
int gc_record(struct inode inode, bool sync);

/* A list of mounts below a root. NULL is empty. */
struct gc_mount;

/* fd stays the caller's. */
int gc_mounts_add(struct gc_mount **mounts, int fd);
void gc_mounts_free(struct gc_mount *mounts);

/* Removes .sumfs, once the records' removal is durable, on those mounts too. Logs its failures. */
int gc_everything(struct volume *volume, const struct gc_mount *mounts);

#endif
