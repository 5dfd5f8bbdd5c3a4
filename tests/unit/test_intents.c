/* A set of intents against a flag for each block. */
#include <string.h>

#include "base/util.h"
#include "store/intents.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define BLOCK_SHIFT 12
#define BLOCKS (3 * INTENT_REGIONS)

static struct range range_of(uint64_t first, uint64_t end)
{
    return (struct range){first << BLOCK_SHIFT, end << BLOCK_SHIFT};
}

static void assert_same(const struct intents *set, const bool *model)
{
    uint64_t at = 0;

    intents_for_each (run, set) {
        assert_true(!at || run.start > at << BLOCK_SHIFT);
        for (; at < min_u64(run.end >> BLOCK_SHIFT, BLOCKS); at++)
            assert_int_equal(model[at], at >= run.start >> BLOCK_SHIFT);
    }
    for (; at < BLOCKS; at++)
        assert_false(model[at]);
    for (at = 0; at + 1 < BLOCKS; at++) {
        assert_int_equal(intents_cover(set, range_of(at, at + 2)), model[at] && model[at + 1]);
        assert_int_equal(intents_overlap(set, range_of(at, at + 2)), model[at] || model[at + 1]);
    }
}

/* Regions of two blocks reach over two thirds of the blocks, and the rest fills the ranges. */
UNIT_TEST(a_set_holds_exactly_what_it_took)
{
    for (int round = 0; round < 20; round++) {
        struct intents set = {0}, copy = {0};
        bool model[BLOCKS] = {0};

        for (uint64_t left = seeded_below(200); left; left--) {
            uint64_t first = seeded_below(BLOCKS), end = min_u64(first + seeded_below(9), BLOCKS);

            if (intents_add(&set, range_of(first, end), BLOCK_SHIFT + 1 + seeded_below(2)))
                memset(model + first, true, end - first);
        }
        assert_same(&set, model);
        if (intents_add_all(&copy, &set, (struct range){0, RANGE_ENDLESS}))
            assert_same(&copy, model);
    }
}

/* Its start is the least size of the file. */
UNIT_TEST(an_endless_intent_does_not_take_in_the_regions_before_it)
{
    struct intents set = {0}, copy = {0};

    assert_true(intents_add(&set, range_of(0, 8), BLOCK_SHIFT + 1));
    assert_false(intents_cover(&set, (struct range){0, RANGE_ENDLESS}));
    assert_true(intents_add(&set, (struct range){range_of(8, 8).start, RANGE_ENDLESS}, 0));
    assert_true(intents_add_all(&copy, &set, (struct range){0, RANGE_ENDLESS}));
    assert_int_equal(intents_endless_start(&copy), range_of(8, 8).start);
    assert_false(intents_cover(&copy, (struct range){0, RANGE_ENDLESS}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_holds_exactly_what_it_took),
        cmocka_unit_test(an_endless_intent_does_not_take_in_the_regions_before_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
