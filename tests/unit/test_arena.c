/* The arena, against a map that says of each offset whether it is claimed. */
#include "batch/arena.h"

#include "base/util.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define ARENA_BYTES 200
#define CLAIMS 16
#define STEPS 20000

UNIT_TEST(released_neighbours_make_one_gap)
{
    struct arena arena;
    struct arena_claim thirds[3], more;

    arena_init(&arena, 30);
    assert_false(arena_claim(&arena, &more, 31));
    for (size_t i = 0; i < ARRAY_LENGTH(thirds); i++)
        assert_true(arena_claim(&arena, &thirds[i], 10));
    assert_false(arena_claim(&arena, &more, 1));
    arena_release(&arena, &thirds[0]);
    arena_release(&arena, &thirds[2]);
    assert_false(arena_claim(&arena, &more, 11));
    arena_release(&arena, &thirds[1]);
    assert_true(arena_claim(&arena, &more, 30));
    assert_int_equal(more.offset, 0);
}

static size_t longest_gap(const bool *claimed)
{
    size_t longest = 0, gap = 0;

    for (size_t i = 0; i < ARENA_BYTES; i++) {
        gap = claimed[i] ? 0 : gap + 1;
        longest = max_u64(longest, gap);
    }
    return longest;
}

static void mark(bool *claimed, const struct arena_claim *claim, bool value)
{
    assert_true(claim->offset + claim->bytes <= ARENA_BYTES);
    for (size_t i = claim->offset; i < claim->offset + claim->bytes; i++) {
        assert_true(claimed[i] != value);
        claimed[i] = value;
    }
}

UNIT_TEST(claims_never_overlap_and_fail_only_without_a_gap)
{
    struct arena arena;
    struct arena_claim claims[CLAIMS];
    bool held[CLAIMS] = {0}, claimed[ARENA_BYTES] = {0};

    arena_init(&arena, ARENA_BYTES);
    for (int step = 0; step < STEPS; step++) {
        size_t i = seeded_below(CLAIMS), bytes = seeded_below(ARENA_BYTES / 4);

        if (held[i]) {
            mark(claimed, &claims[i], false);
            arena_release(&arena, &claims[i]);
            held[i] = false;
            continue;
        }
        held[i] = arena_claim(&arena, &claims[i], ++bytes);
        assert_int_equal(held[i], bytes <= longest_gap(claimed));
        if (held[i]) {
            assert_int_equal(claims[i].bytes, bytes);
            mark(claimed, &claims[i], true);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(released_neighbours_make_one_gap),
        cmocka_unit_test(claims_never_overlap_and_fail_only_without_a_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
