#include "parity/geometry.h"

#include "parity/checks.h"
#include "store/crypto/pages.h"

#define GROUP_SHARDS (GROUP_BYTES / SHARD_BYTES)

/* Fewer would waste parity on rounding, and more would make healing read more. */
#define BEST_COLUMNS 128

/* What parity may take beyond its share of the data, once in a file. */
#define SPARE_BYTES (16 * KIB)

_Static_assert(SHARD_BYTES == CIPHER_PAGE_BYTES, "on an encrypted volume, a shard is a page");

size_t layout_payload_bytes(const struct parity_layout *layout)
{
    return layout->encrypted ? CIPHER_PAYLOAD_BYTES : SHARD_BYTES;
}

/* Of content. On an encrypted volume it is 253 MiB, which is a multiple of every block size too. */
static uint64_t full_length(const struct parity_layout *layout)
{
    return GROUP_SHARDS * layout_payload_bytes(layout);
}

/* The most shards that a run of 0.9 P% of this much content can touch. */
static uint64_t shards_of_run(const struct parity_layout *layout, uint64_t length)
{
    uint64_t payload = layout_payload_bytes(layout);
    uint64_t run = div_round_up(length * layout->percent * 9, 1000);

    return length ? min_u64((run + payload - 2) / payload + 1, div_round_up(length, payload)) : 0;
}

/* A run is spread evenly over the stripes. A long group must survive one in each of its parts. */
static unsigned rows_needed(const struct group *group, uint32_t stripes)
{
    const struct parity_layout *layout = &group->layout;
    uint64_t length = group->content.end - group->content.start, full = full_length(layout);

    if (length < full)
        return (unsigned)div_round_up(shards_of_run(layout, length), stripes);
    return (unsigned)(div_round_up(shards_of_run(layout, GROUP_BYTES), stripes) +
                      div_round_up(shards_of_run(layout, length - full), stripes));
}

/* Completes the group, but for the start of its region. Returns whether it is within the limits. */
static bool try_code(struct group *group, struct erasure_code code)
{
    uint64_t length = group->content.end - group->content.start;
    uint64_t spare = group->layout.size < full_length(&group->layout) ? SPARE_BYTES : 0;

    group->code = code;
    group->check_bytes = checks_bytes(group);
    group->check_pages = group->check_bytes <= HEADER_CHECK_BYTES
                             ? 0
                             : (uint32_t)div_round_up(group->check_bytes, SHARD_BYTES) + 1;
    group->region.end =
        (2 + group->check_pages) * (uint64_t)SHARD_BYTES + group_parity_bytes(group);
    return code.data_columns + code.parity_rows <= ERASURE_MAX_COLUMNS &&
           code.parity_rows <= ERASURE_MAX_ROWS &&
           group->region.end <= length * (group->layout.percent + 1) / 100 + spare;
}

/* Finds the code with the fewest columns that has this share of them as rows, or more if need be.
 */
static bool find_code(struct group *group, unsigned percent)
{
    uint32_t shards = group->data_shards;

    for (uint32_t stripes = (uint32_t)div_round_up(shards, BEST_COLUMNS);
         stripes && div_round_up(shards, stripes) < ERASURE_MAX_COLUMNS; stripes--) {
        uint64_t columns = div_round_up(shards, stripes);
        uint64_t rows = max_u64(rows_needed(group, stripes), div_round_up(columns * percent, 100));

        if (try_code(group, (struct erasure_code){stripes, (uint16_t)columns, (uint16_t)rows}))
            return true;
    }
    return false;
}

/* A unit test shows that the last attempt succeeds for every length. */
static void choose_code(struct group *group)
{
    group->has_nonces = group->layout.encrypted;
    if (find_code(group, group->layout.percent) || find_code(group, 0))
        return;
    group->has_nonces = false;
    find_code(group, 0);
}

/* Its region starts at 0. */
static struct group lone_group(const struct parity_layout *layout, uint64_t index)
{
    uint64_t full = full_length(layout), start = index * full;
    uint64_t length = layout->size - start < 2 * full ? layout->size - start : full;
    uint64_t stored_length = layout->encrypted ? pages_stored_size(length) : length;
    struct group group = {
        .layout = *layout,
        .index = index,
        .content = {start, start + length},
        .stored = {index * GROUP_BYTES, index * GROUP_BYTES + stored_length},
        .data_shards = (uint32_t)div_round_up(stored_length, SHARD_BYTES),
    };

    choose_code(&group);
    return group;
}

/* The distance between regions. It is the same for any size, so that a file's growth moves none. */
static uint64_t stride(const struct parity_layout *layout)
{
    struct parity_layout one_group = {layout->percent, layout->encrypted, full_length(layout)};

    return lone_group(&one_group, 0).region.end;
}

static struct group group_of(const struct parity_layout *layout, uint64_t index)
{
    uint64_t last = max_u64(layout->size / full_length(layout), 1) - 1;
    struct group group = lone_group(layout, min_u64(index, last));

    if (group.index)
        group.region.start = group.index * stride(layout);
    group.region.end += group.region.start;
    return group;
}

struct group group_at(const struct parity_layout *layout, uint64_t offset)
{
    return group_of(layout, offset / full_length(layout));
}

struct group group_by_region(const struct parity_layout *layout, uint64_t offset)
{
    return group_of(layout, offset / stride(layout));
}
