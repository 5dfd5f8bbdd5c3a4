/* The CPU's encoder and decoder, against ISA-L's own matrix and its encoder of whole stripes. */
#include <errno.h>

#include "base/util.h"
#include "tests/unit/group.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define MAX_STRIPES 5
#define RANDOM_CODES 30

static const struct erasure_code extreme_codes[] = {
    {1, 1, 1}, {1, 255, 1}, {1, 1, 128}, {1, 128, 128}};

static struct erasure_code code_number(size_t number, uint32_t max_stripes)
{
    return number < ARRAY_LENGTH(extreme_codes) ? extreme_codes[number]
                                                : group_random_code(max_stripes, ERASURE_MAX_ROWS);
}

UNIT_TEST(pieces_add_up_to_the_parity)
{
    static uint8_t parity[MAX_STRIPES * ERASURE_MAX_ROWS * SHARD_BYTES];

    for (size_t i = 0; i < ARRAY_LENGTH(extreme_codes) + RANDOM_CODES; i++) {
        struct group group;

        group_init(&group, code_number(i, MAX_STRIPES));
        memset(parity, 0, group.parity_bytes);
        for (uint32_t end = group.data_shards, first; end; end = first) {
            first = seeded_below(end);
            erasure_encode(&group.code, first, end - first,
                           group.data + (size_t)first * SHARD_BYTES, parity);
        }
        group_assert_parity(&group, parity);
        group_destroy(&group);
    }
}

UNIT_TEST(lost_shards_are_rebuilt)
{
    static uint8_t stripe[ERASURE_MAX_COLUMNS * SHARD_BYTES];
    static uint8_t rebuilt[ERASURE_MAX_ROWS * SHARD_BYTES];

    for (size_t i = 0; i < ARRAY_LENGTH(extreme_codes) + RANDOM_CODES; i++) {
        struct group group;

        group_init(&group, code_number(i, 1));

        uint32_t counts[] = {1, 1 + seeded_below(group.code.parity_rows), ERASURE_MAX_ROWS};
        for (size_t j = 0; j < ARRAY_LENGTH(counts); j++) {
            struct erasures erasures = group_random_erasures(&group.code, counts[j]);

            group_damage(&group, &erasures, stripe);
            assert_int_equal(erasure_decode(&group.code, &erasures, stripe, rebuilt), 0);
            group_assert_rebuilt(&group, &erasures, rebuilt);
        }
        group_destroy(&group);
    }
}

UNIT_TEST(a_column_or_a_row_named_twice_is_refused)
{
    static uint8_t stripe[4 * SHARD_BYTES], rebuilt[2 * SHARD_BYTES];
    const struct erasure_code code = {1, 4, 2};
    const struct erasures same_column = {2, {3, 3}, {0, 1}}, same_row = {2, {0, 3}, {1, 1}};

    assert_int_equal(erasure_decode(&code, &same_column, stripe, rebuilt), -EINVAL);
    assert_int_equal(erasure_decode(&code, &same_row, stripe, rebuilt), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_add_up_to_the_parity),
        cmocka_unit_test(lost_shards_are_rebuilt),
        cmocka_unit_test(a_column_or_a_row_named_twice_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
