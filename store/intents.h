/*
 * A set of write intents. Whole regions are bits in a bitmap. All else is kept exactly, as ranges:
 * the endless intent, the parts of a region around known damage, and the intents of format 1.
 */
#ifndef SUMFS_STORE_INTENTS_H
#define SUMFS_STORE_INTENTS_H

#include "base/ranges.h"

#define INTENT_REGIONS 4096
#define INTENT_MIN_SHIFT 18
#define INTENT_MAX_SHIFT 51

struct intents {
    struct ranges ranges;
    unsigned region_shift; /* 0 while no bit is set */
    uint8_t regions[INTENT_REGIONS / 8];
};

/* That of the least regions, of whole blocks, with which the bitmap reaches over this size. */
unsigned intents_region_shift(uint64_t size, unsigned block_shift);

static inline bool intents_any(const struct intents *set)
{
    return set->ranges.count || set->region_shift;
}

/*
 * Adds exactly this range. An empty bitmap gets regions of this shift, or stays empty with 0.
 * Returns false, and changes nothing, if the set is full.
 */
bool intents_add(struct intents *set, struct range range, unsigned region_shift);

/* Adds what another set has within bounds. Returns false if it got only some of that. */
bool intents_add_all(struct intents *set, const struct intents *other, struct range bounds);

/* The first covered stretch from an offset on, as far as it goes. It is empty if there is none. */
struct range intents_next(const struct intents *set, uint64_t offset);

#define intents_for_each(run, set)                                                                 \
    for (struct range run = intents_next(set, 0); (run).start < (run).end;                         \
         (run) = intents_next(set, (run).end))

bool intents_cover(const struct intents *set, struct range range);
bool intents_overlap(const struct intents *set, struct range range);

/* Where the endless intent starts, or RANGE_ENDLESS. */
uint64_t intents_endless_start(const struct intents *set);

#endif
