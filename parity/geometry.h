/*
 * How a file is cut into groups and shards, and where each group's parity lies in the parity file.
 * All of it follows from the layout, so none of it is stored. sumfs-format(5) gives the rules.
 *
 *   a group's region:  header | check pages, if the header is too small | parity shards | header
 */
#ifndef SUMFS_PARITY_GEOMETRY_H
#define SUMFS_PARITY_GEOMETRY_H

#include <stdbool.h>

#include "base/ranges.h"
#include "base/util.h"
#include "kernels/erasure.h"

/* Of stored bytes. The last group also takes the rest of the file, so it has up to twice this. */
#define GROUP_BYTES (256 * MIB)

/* What a header has room for: the checks themselves, or else a check for each page of them. */
#define HEADER_CHECK_BYTES 4000

struct parity_layout {
    unsigned percent; /* 1 to 50 */
    bool encrypted;
    uint64_t size; /* of the content; not 0 */
};

struct group {
    struct parity_layout layout;
    uint64_t index;
    struct range content; /* whole blocks, but for the file's last */
    struct range stored;  /* the same in the backing file */
    uint32_t data_shards;
    struct erasure_code code;
    bool has_nonces; /* among its checks; a few sizes of encrypted file have no room for them */
    uint32_t check_bytes;
    uint32_t check_pages; /* with the last, which is the XOR of the others; 0 if there are none */
    struct range region;  /* in the parity file */
};

/* The group that holds this offset of the content. */
struct group group_at(const struct parity_layout *layout, uint64_t offset);

/* The first group whose region ends after this offset of the parity file, or else the last. */
struct group group_by_region(const struct parity_layout *layout, uint64_t offset);

/* The bytes of content in one data shard. */
size_t layout_payload_bytes(const struct parity_layout *layout);

static inline uint32_t group_parity_shards(const struct group *group)
{
    return erasure_parity_shards(&group->code);
}

static inline size_t group_parity_bytes(const struct group *group)
{
    return (size_t)group_parity_shards(group) * SHARD_BYTES;
}

/* The data shard that holds this offset of the backing file, and the reverse. */
static inline uint32_t group_shard_at(const struct group *group, uint64_t stored_offset)
{
    return (uint32_t)((stored_offset - group->stored.start) / SHARD_BYTES);
}

static inline struct range group_shard_range(const struct group *group, uint32_t shard)
{
    uint64_t start = group->stored.start + (uint64_t)shard * SHARD_BYTES;

    return (struct range){start, min_u64(start + SHARD_BYTES, group->stored.end)};
}

#endif
