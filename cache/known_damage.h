/*
 * The ranges of each file that are known to be damaged. A write intent excuses whatever lies under
 * it, so intents are kept clear of them.
 *
 * They last from one mount to the next in a file of the volume's. They only ever make an intent
 * narrower, so nothing is wrong if one is out of date or made up. Any thread may call these.
 */
#ifndef SUMFS_CACHE_KNOWN_DAMAGE_H
#define SUMFS_CACHE_KNOWN_DAMAGE_H
#include "cache/internal.h"

/* Returns NULL when out of memory. A reader's volume gets an empty set. The second accepts NULL. */
struct known_damage *known_damage_load(const struct volume *volume);
void known_damage_free(struct known_damage *known);

/* Write the set out, and log a failure: if it began to grow so long ago, or has changed at all. */
void known_damage_store_news(const struct cache *cache, uint64_t least_age_ns);
void known_damage_store(const struct cache *cache);

void known_damage_add(const struct file *file, const struct ranges *damage);

/* These bytes were replaced, or found right. */
void known_damage_remove(const struct file *file, struct range range);

/* Returns whether there is any. */
bool known_damage_get(const struct file *file, struct ranges *damage);

bool known_damage_overlaps(const struct file *file, struct range range);

/* The most of wanted that holds no damage outside of needed. All three are in whole blocks. */
struct range known_damage_avoid(const struct file *file, struct range needed, struct range wanted);

#endif
