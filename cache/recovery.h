/*
 * Bringing a file to the VALID state, as a write needs it. This is where content that no digest
 * vouches for is taken as right, so each such step is logged. All calls are exclusive.
 */
#ifndef SUMFS_CACHE_RECOVERY_H
#define SUMFS_CACHE_RECOVERY_H

#include "cache/internal.h"

/* Decides whether a TOUCHED file is VALID or CHANGED, and leaves any other as it is. */
int recovery_compare_touched(struct file *file, const struct cancel *cancel);

/* Makes the file VALID, with a table of its own that can take more entries. Damage is -EIO. */
int recovery_prepare_write(struct file *file);

/* Makes the file VALID, as this table describes it. Takes over the table. */
void recovery_adopt(struct file *file, struct table *table, uint64_t size, uint64_t file_csum);

/* For content with blocks that cannot be read, whose table is lost too: records the others. */
int recovery_accept_readable(struct file *file);

/* Logs that the file's present content is about to be taken as right. */
void recovery_log_exception(const struct file *file);

/* The same for an UNCLEAN file, in which these marked blocks differ from their entries. */
void recovery_log_crash(const struct file *file, const struct ranges *differing);

#endif
