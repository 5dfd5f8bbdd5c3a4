#include "store/intents.h"

#include "base/util.h"

unsigned intents_region_shift(uint64_t size, unsigned block_shift)
{
    unsigned shift = (unsigned)max_u64(INTENT_MIN_SHIFT, block_shift);

    while (size > (uint64_t)INTENT_REGIONS << shift)
        shift++;
    return shift;
}

static bool is_marked(const struct intents *set, uint64_t region)
{
    return set->region_shift && region < INTENT_REGIONS &&
           set->regions[region / 8] >> region % 8 & 1;
}

bool intents_add(struct intents *set, struct range range, unsigned region_shift)
{
    unsigned shift = set->region_shift ? set->region_shift : region_shift;
    uint64_t first = div_round_up(range.start, (uint64_t)1 << shift);
    uint64_t end = min_u64(range.end >> shift, INTENT_REGIONS);

    if (!shift || range.end == RANGE_ENDLESS || first >= end)
        return ranges_add(&set->ranges, range);

    struct ranges ranges = set->ranges;
    if (!ranges_add(&ranges, (struct range){range.start, first << shift}) ||
        !ranges_add(&ranges, (struct range){end << shift, range.end}))
        return false;
    set->ranges = ranges;
    set->region_shift = shift;
    for (uint64_t region = first; region < end; region++)
        set->regions[region / 8] |= 1 << region % 8;
    return true;
}

uint64_t intents_endless_start(const struct intents *set)
{
    const struct ranges *ranges = &set->ranges;

    return ranges->count && ranges->at[ranges->count - 1].end == RANGE_ENDLESS
               ? ranges->at[ranges->count - 1].start
               : RANGE_ENDLESS;
}

bool intents_add_all(struct intents *set, const struct intents *other, struct range bounds)
{
    uint64_t endless = intents_endless_start(other);

    bounds.end = min_u64(bounds.end, endless);
    intents_for_each (run, other)
        if (!intents_add(set, range_intersect(run, bounds), other->region_shift))
            return false;
    return ranges_add(&set->ranges, (struct range){max_u64(endless, bounds.start), RANGE_ENDLESS});
}

/* The first covered byte within bounds, or their end. */
static uint64_t find_start(const struct intents *set, struct range bounds)
{
    unsigned shift = set->region_shift;

    for (const struct range *at = set->ranges.at; at < set->ranges.at + set->ranges.count; at++)
        if (at->end > bounds.start)
            bounds.end = min_u64(bounds.end, max_u64(at->start, bounds.start));
    for (uint64_t region = bounds.start >> shift;
         shift && region < INTENT_REGIONS && region << shift < bounds.end; region++)
        if (is_marked(set, region))
            return max_u64(region << shift, bounds.start);
    return bounds.end;
}

/* The first byte within bounds that is not covered, or some byte from their end on. */
static uint64_t find_end(const struct intents *set, struct range bounds)
{
    const struct range *next = set->ranges.at, *last = next + set->ranges.count;
    unsigned shift = set->region_shift;
    uint64_t offset = bounds.start;

    while (offset < bounds.end) {
        while (next < last && next->end <= offset)
            next++;
        if (next < last && next->start <= offset)
            offset = next->end;
        else if (is_marked(set, offset >> shift))
            offset = ((offset >> shift) + 1) << shift;
        else
            break;
    }
    return offset;
}

struct range intents_next(const struct intents *set, uint64_t offset)
{
    uint64_t start = find_start(set, (struct range){offset, RANGE_ENDLESS});

    return (struct range){start, find_end(set, (struct range){start, RANGE_ENDLESS})};
}

bool intents_cover(const struct intents *set, struct range range)
{
    return range.end == RANGE_ENDLESS ? range.start >= intents_endless_start(set)
                                      : find_end(set, range) >= range.end;
}

bool intents_overlap(const struct intents *set, struct range range)
{
    return find_start(set, range) < range.end;
}
