/* The damaged files that a mount has met, and the log line for each. */
#ifndef SUMFS_CACHE_DAMAGE_H
#define SUMFS_CACHE_DAMAGE_H

#include "cache/internal.h"

/* Returns NULL when out of memory. The second accepts NULL. */
struct damage_list *damage_list_new(void);
void damage_list_free(struct damage_list *list);

/* As an offset: the file contradicts an earlier digest, which does not say where. */
#define DAMAGE_UNLOCATED UINT64_MAX

void damage_report(const struct file *file, uint64_t offset);

/* Whether this mount has reported the file, and not forgotten it since. */
bool damage_was_met(const struct file *file);

/* Parity has rebuilt the block at this offset, but the error kept it from being rewritten. */
void damage_report_unwritten(const struct file *file, uint64_t offset, int error);

/* Parity has put some of the file right. It needs no lock. */
void damage_note_healed(const struct file *file);

/* These bytes have been healed, or found right. */
void damage_forget_range(const struct file *file, struct range range);

/* The file has been found whole, emptied or deleted. */
void damage_forget(const struct file *file);

#endif
