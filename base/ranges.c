#include "base/ranges.h"

#include <string.h>

#include "base/util.h"

bool ranges_add(struct ranges *set, struct range range)
{
    unsigned first = 0;

    if (range.start >= range.end)
        return true;
    while (first < set->count && set->at[first].end < range.start)
        first++;

    unsigned after = first;
    for (; after < set->count && set->at[after].start <= range.end; after++) {
        range.start = min_u64(range.start, set->at[after].start);
        range.end = max_u64(range.end, set->at[after].end);
    }
    if (after == first && set->count == RANGES_MAX)
        return false;
    memmove(set->at + first + 1, set->at + after, (set->count - after) * sizeof(range));
    set->at[first] = range;
    set->count = set->count + 1 - (after - first);
    return true;
}

void ranges_add_widening(struct ranges *set, struct range range)
{
    struct range narrowest = {0, RANGE_ENDLESS};

    if (ranges_add(set, range))
        return;
    for (unsigned i = 1; i < set->count; i++)
        if (set->at[i].start - set->at[i - 1].end < narrowest.end - narrowest.start)
            narrowest = (struct range){set->at[i - 1].end, set->at[i].start};
    ranges_add(set, narrowest);
    ranges_add(set, range);
}

bool ranges_remove(struct ranges *set, struct range range)
{
    struct ranges left = {0};

    if (range.start >= range.end)
        return true;
    for (const struct range *at = set->at; at < set->at + set->count; at++)
        if (!ranges_add(&left, (struct range){at->start, min_u64(at->end, range.start)}) ||
            !ranges_add(&left, (struct range){max_u64(at->start, range.end), at->end}))
            return false;
    *set = left;
    return true;
}

struct range range_intersect(struct range a, struct range b)
{
    return (struct range){max_u64(a.start, b.start), min_u64(a.end, b.end)};
}

bool ranges_overlap(const struct ranges *set, struct range range)
{
    for (unsigned i = 0; i < set->count; i++) {
        struct range common = range_intersect(set->at[i], range);

        if (common.start < common.end)
            return true;
    }
    return false;
}

bool ranges_cover(const struct ranges *set, struct range range)
{
    for (unsigned i = 0; i < set->count; i++)
        if (set->at[i].start <= range.start && range.end <= set->at[i].end)
            return true;
    return range.start >= range.end;
}
