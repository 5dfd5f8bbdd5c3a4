#include "tests/unit/group.h"

#include <stdlib.h>

#include "base/util.h"
#include "tests/unit/oracle.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

struct erasure_code group_random_code(uint32_t max_stripes, uint32_t max_rows)
{
    struct erasure_code code = {.stripes = 1 + seeded_below(max_stripes)};

    code.parity_rows = 1 + seeded_below(max_rows);
    code.data_columns = 1 + seeded_below(ERASURE_MAX_COLUMNS - code.parity_rows);
    return code;
}

void group_init(struct group *group, struct erasure_code code)
{
    group->code = code;
    group->data_shards = code.stripes * code.data_columns - seeded_below(code.stripes);
    group->parity_bytes = (size_t)erasure_parity_shards(&code) * SHARD_BYTES;
    group->data = malloc((size_t)group->data_shards * SHARD_BYTES);
    group->parity = malloc(group->parity_bytes);
    assert_true(group->data && group->parity);
    seeded_fill(group->data, (size_t)group->data_shards * SHARD_BYTES);
    oracle_encode(&code, group->data_shards, group->data, group->parity);
}

void group_destroy(struct group *group)
{
    free(group->data);
    free(group->parity);
}

static void pick_distinct(uint8_t *picks, uint32_t count, uint32_t limit)
{
    for (uint32_t i = 0; i < count; i++)
        do
            picks[i] = (uint8_t)seeded_below(limit);
        while (memchr(picks, picks[i], i));
}

struct erasures group_random_erasures(const struct erasure_code *code, uint32_t count)
{
    struct erasures erasures;

    seeded_fill(&erasures, sizeof(erasures));
    erasures.count = min_u64(count, min_u64(code->data_columns, code->parity_rows));
    pick_distinct(erasures.columns, erasures.count, code->data_columns);
    pick_distinct(erasures.rows, erasures.count, code->parity_rows);
    return erasures;
}

void group_damage(const struct group *group, const struct erasures *erasures, uint8_t *stripe)
{
    assert_int_equal(group->code.stripes, 1);
    memcpy(stripe, group->data, group->code.data_columns * SHARD_BYTES);
    for (size_t i = 0; i < erasures->count; i++)
        memcpy(stripe + erasures->columns[i] * SHARD_BYTES,
               group->parity + erasures->rows[i] * SHARD_BYTES, SHARD_BYTES);
}

void group_assert_parity(const struct group *group, const uint8_t *parity)
{
    for (size_t at = 0; at < group->parity_bytes; at += SHARD_BYTES)
        if (memcmp(parity + at, group->parity + at, SHARD_BYTES) != 0)
            fail_msg("%u+%u in %u stripes: wrong parity shard %zu", group->code.data_columns,
                     group->code.parity_rows, group->code.stripes, at / SHARD_BYTES);
}

void group_assert_rebuilt(const struct group *group, const struct erasures *erasures,
                          const uint8_t *rebuilt)
{
    for (size_t i = 0; i < erasures->count; i++)
        if (memcmp(rebuilt + i * SHARD_BYTES, group->data + erasures->columns[i] * SHARD_BYTES,
                   SHARD_BYTES) != 0)
            fail_msg("%u+%u with %u lost: wrong column %u", group->code.data_columns,
                     group->code.parity_rows, erasures->count, erasures->columns[i]);
}
