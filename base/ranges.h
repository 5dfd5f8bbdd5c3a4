/* A small set of byte ranges, sorted, and neither overlapping nor touching. */
#ifndef SUMFS_BASE_RANGES_H
#define SUMFS_BASE_RANGES_H

#include <stdbool.h>
#include <stdint.h>

#define RANGES_MAX 64

/* The end of a range that covers everything from its start on. */
#define RANGE_ENDLESS UINT64_MAX

struct range {
    uint64_t start, end; /* end is exclusive */
};

struct ranges {
    unsigned count;
    struct range at[RANGES_MAX];
};

/* Its end is at or before its start if they share nothing. */
struct range range_intersect(struct range a, struct range b);

/* Returns false, and changes nothing, if that takes more than RANGES_MAX ranges. */
bool ranges_add(struct ranges *set, struct range range);

/* Makes room where it must, by filling the narrowest gap. */
void ranges_add_widening(struct ranges *set, struct range range);

/* Returns false, and changes nothing, if what is left takes more than RANGES_MAX ranges. */
bool ranges_remove(struct ranges *set, struct range range);

bool ranges_cover(const struct ranges *set, struct range range);
bool ranges_overlap(const struct ranges *set, struct range range);

#endif
