/* Checking a file's table, and computing entries from its content. All calls are exclusive. */
#ifndef SUMFS_CACHE_REBUILD_H
#define SUMFS_CACHE_REBUILD_H

#include "cache/internal.h"

/*
 * Computes the entries of a range, and adds their terms to *file_csum. With a table, in which that
 * range is empty, they are put there.
 */
int rebuild_range(struct file *file, struct range range, struct table *table, uint64_t *file_csum,
                  const struct cancel *cancel);

/*
 * Makes the entries under an UNCLEAN file's intents fit the content, and adds their terms to
 * *file_csum, and the blocks whose entries did not fit to *differing.
 */
int rebuild_marked(struct file *file, uint64_t *file_csum, struct ranges *differing);

/* Adds up the table's entries under these intents. Returns as table_total does. */
int rebuild_total(struct file *file, const struct intents *intents, struct table_totals *totals);

/*
 * Makes sure that the table adds up to the file csum, and rebuilds it if not. -EBADMSG says that it
 * stays broken. A file with a partial record cannot have it rebuilt, and may be NEW afterwards.
 */
int rebuild_check_table(struct file *file);

/* Makes a new table from the good pages of the old one, and from the content for the others. */
int rebuild_bad_pages(struct file *file);

/* Gives a good table of the file's own room for these digests, if there is space for that. */
void rebuild_widen_table(struct file *file, unsigned algs);

/* Accepts NULL. The old table lasts for as long as the stored record names it. */
void rebuild_replace_table(struct file *file, struct table *table);

/* Writes a new table out if it needs a file, so that it leaves a commit nothing it cannot store. */
bool rebuild_can_store(const struct file *file, struct table *table, uint64_t file_csum);

#endif
