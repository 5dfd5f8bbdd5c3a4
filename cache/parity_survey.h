/* Which of a file's groups have parity that is current. */
#ifndef SUMFS_CACHE_PARITY_SURVEY_H
#define SUMFS_CACHE_PARITY_SURVEY_H

#include "cache/internal.h"
#include "parity/file.h"

/* Shared. For a file of this size. */
static inline struct parity_layout layout_of(const struct file *file, unsigned percent,
                                             uint64_t size)
{
    return (struct parity_layout){percent, cache_is_encrypted(file->cache), size};
}

/* Shared, with a good table. The sum that the group's parity must name. 0 means all zeros. */
int survey_group_csum(const struct file *file, const struct group *group, uint64_t *csum);

/* The same for the first group from this offset on that needs parity. Returns 1 if there is one. */
int survey_next_group(const struct file *file, const struct parity_layout *layout, uint64_t offset,
                      struct group *group, uint64_t *csum);

enum survey_depth {
    SURVEY_HEADERS,
    SURVEY_SHARDS,
    SURVEY_DISK, /* the same, past the page cache */
};

/*
 * No lock. Adds to stale the content of each group whose parity is absent, out of date, damaged, or
 * of less than this percentage. That is everything if the record is not complete, or changes.
 * depth is for the groups that begin in part. Earlier ones are judged by their headers, if at all.
 */
int survey_parity(struct file *file, unsigned percent, enum survey_depth depth, struct range part,
                  const struct cancel *cancel, struct ranges *stale);

#endif
