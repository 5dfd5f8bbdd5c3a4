/* The range set, against an array of flags. */
#include <string.h>

#include "base/ranges.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define SPAN 2048

static struct range random_range(void)
{
    uint64_t start = seeded_below(SPAN - 16);

    return (struct range){start, start + seeded_below(16)};
}

static void assert_canonical(const struct ranges *set)
{
    for (unsigned i = 0; i < set->count; i++) {
        assert_true(set->at[i].start < set->at[i].end);
        assert_true(i == 0 || set->at[i - 1].end < set->at[i].start);
    }
}

UNIT_TEST(holds_exactly_what_it_accepted)
{
    bool flags[SPAN] = {0};
    struct ranges set = {0};
    unsigned refusals = 0;

    for (int step = 0; step < 400; step++) {
        struct range range = random_range(), probe = random_range();

        if (ranges_add(&set, range))
            memset(flags + range.start, true, range.end - range.start);
        else
            refusals++;
        assert_canonical(&set);
        for (uint64_t at = 0; at < SPAN; at++)
            assert_int_equal(ranges_contain(&set, at), flags[at]);
        assert_int_equal(ranges_cover(&set, probe),
                         !memchr(flags + probe.start, false, probe.end - probe.start));
    }
    assert_true(refusals > 0);
}

UNIT_TEST(widening_fills_the_narrowest_gap)
{
    struct ranges set = {0};

    for (uint64_t i = 0; i < RANGES_MAX; i++)
        assert_true(ranges_add(&set, (struct range){10 * i, 10 * i + (i == 7 ? 8 : 5)}));
    ranges_add_widening(&set, (struct range){1000, RANGE_ENDLESS});
    assert_canonical(&set);
    assert_int_equal(set.count, RANGES_MAX);
    assert_true(ranges_cover(&set, (struct range){70, 85}));
    assert_true(ranges_cover(&set, (struct range){1000, RANGE_ENDLESS}));
    assert_false(ranges_contain(&set, 67));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holds_exactly_what_it_accepted),
        cmocka_unit_test(widening_fills_the_narrowest_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
