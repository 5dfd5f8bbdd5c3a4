/*
 * The geometry, against what parity promises: with P%, each 256 MiB of a backing file survives a
 * run of 0.9 P% of its length, and parity takes at most (P + 1)% of the content and 16 KiB.
 *
 * It tries all small shard counts and a sample of the others, or all with SUMFS_TEST_LONG set.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "parity/checks.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define SECTOR 4096
#define PART_SHARDS 65536
#define MAX_SHARDS (2 * PART_SHARDS) /* of the last group, which takes the rest of the file */
#define SMALL_SHARDS 2000

#define REQUIRE(layout, condition)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s, at %u%% of %" PRIu64 " %s bytes", #condition, (layout)->percent,         \
                     (layout)->size, (layout)->encrypted ? "encrypted" : "plain");                 \
    } while (0)

static uint64_t payload_of(const struct parity_layout *layout)
{
    return layout->encrypted ? 4048 : SECTOR;
}

static uint64_t run_bytes(const struct parity_layout *layout, uint64_t length)
{
    return length * layout->percent * 9 / 1000;
}

static uint64_t space_limit(const struct parity_layout *layout)
{
    return layout->size * (layout->percent + 1) / 100 + 16 * KIB;
}

static void for_each_setting(void (*check)(struct parity_layout layout))
{
    for (unsigned percent = 1; percent <= 50; percent++) {
        check((struct parity_layout){percent, false, 0});
        check((struct parity_layout){percent, true, 0});
    }
}

static void check_code(const struct group *group)
{
    const struct parity_layout *layout = &group->layout;
    const struct erasure_code *code = &group->code;
    uint64_t length = group->content.end - group->content.start;
    uint64_t parity_shards = (uint64_t)code->stripes * code->parity_rows;
    uint64_t check_bytes = 4 * (group->data_shards + parity_shards) +
                           (group->has_nonces ? 18 * (uint64_t)group->data_shards : 0);

    REQUIRE(layout, group->data_shards == div_round_up(length, payload_of(layout)));
    REQUIRE(layout, (uint64_t)code->stripes * code->data_columns >= group->data_shards);
    REQUIRE(layout, code->data_columns + code->parity_rows <= 256);
    REQUIRE(layout, code->parity_rows >= 1 && code->parity_rows <= ERASURE_MAX_ROWS);
    REQUIRE(layout, check_bytes <= (group->check_pages ? (group->check_pages - 1) * SECTOR
                                                       : HEADER_CHECK_BYTES));
    REQUIRE(layout, group->check_pages <= CHECK_MAX_PAGES);
    REQUIRE(layout, group->region.end - group->region.start ==
                        (2 + group->check_pages + parity_shards) * SECTOR);
}

/* The most shards of one stripe that a run in this much content costs. */
typedef uint64_t run_cost(const struct group *group, uint64_t length);

/* The worst run begins at the last byte of a shard. */
static uint64_t cost_by_formula(const struct group *group, uint64_t length)
{
    uint64_t payload = payload_of(&group->layout), run = run_bytes(&group->layout, length);
    uint64_t shards = run ? 1 + div_round_up(run - 1, payload) : 1;

    return div_round_up(min_u64(shards, div_round_up(length, payload)), group->code.stripes);
}

/* Tries the run at each byte of a shard, and counts the shards of the widest into their stripes. */
static uint64_t cost_by_counting(const struct group *group, uint64_t length)
{
    uint64_t payload = payload_of(&group->layout);
    uint64_t run = max_u64(run_bytes(&group->layout, length), 1), widest = 0, worst = 0;
    uint64_t *lost = calloc(group->code.stripes, sizeof(*lost));

    assert_non_null(lost);
    for (uint64_t start = 0; start < payload && start + run <= length; start++)
        widest = max_u64(widest, (start + run - 1) / payload + 1);

    uint64_t first = seeded_below((uint32_t)(group->data_shards - widest + 1));
    for (uint64_t shard = first; shard < first + widest; shard++)
        worst = max_u64(worst, ++lost[shard % group->code.stripes]);
    free(lost);
    return worst;
}

/* A long group has a run in each of its two parts, and both may be worst in the same stripe. */
static void check_runs(const struct group *group, run_cost *cost)
{
    uint64_t length = group->content.end - group->content.start;
    uint64_t part = PART_SHARDS * payload_of(&group->layout);
    uint64_t in_parts =
        length <= part ? cost(group, length) : cost(group, part) + cost(group, length - part);

    REQUIRE(&group->layout, in_parts <= group->code.parity_rows);
    REQUIRE(&group->layout, cost(group, min_u64(length, 256 * MIB)) <= group->code.parity_rows);
}

/* For a file of one group. */
static struct group checked_group(const struct parity_layout *layout, run_cost *cost)
{
    struct group group = group_at(layout, 0);

    REQUIRE(layout, group.content.start == 0 && group.content.end == layout->size);
    REQUIRE(layout, group.region.start == 0 && group.region.end <= space_limit(layout));
    check_code(&group);
    check_runs(&group, cost);
    return group;
}

/*
 * A code that does for one length also survives the runs of a shorter one with as many shards. So
 * there is a code for each length down to where this one takes too much space, which is tried next.
 */
static void check_lengths(struct parity_layout layout, uint64_t shards)
{
    uint64_t payload = payload_of(&layout), shortest = (shards - 1) * payload + 1;
    uint64_t spare = shards < PART_SHARDS ? 16 * KIB : 0;

    layout.size = shards * payload - (shards == MAX_SHARDS);
    while (layout.size > shortest) {
        uint64_t bytes = checked_group(&layout, cost_by_formula).region.end;
        uint64_t fits_from =
            div_round_up((bytes - min_u64(bytes, spare)) * 100, layout.percent + 1);

        layout.size = max_u64(min_u64(fits_from, layout.size), shortest + 1) - 1;
    }
    checked_group(&layout, cost_by_formula);
}

static void check_shard_counts(struct parity_layout layout)
{
    bool all = getenv("SUMFS_TEST_LONG") != NULL;

    for (uint64_t shards = 1; shards <= MAX_SHARDS;
         shards += all || shards < SMALL_SHARDS ? 1 : 1 + seeded_below(64))
        check_lengths(layout, shards);
    check_lengths(layout, PART_SHARDS);
    check_lengths(layout, PART_SHARDS + 1);
    check_lengths(layout, MAX_SHARDS);
}

UNIT_TEST(every_length_has_a_code_within_the_limits)
{
    for_each_setting(check_shard_counts);
}

/* From 1 to limit, and as often small as large. */
static uint64_t random_size(uint64_t limit)
{
    uint64_t value;

    seeded_fill(&value, sizeof(value));
    return 1 + (value % limit >> (seeded_below(2) ? seeded_below(20) : 0));
}

static void count_runs(struct parity_layout layout)
{
    for (unsigned i = 0; i < 30; i++) {
        layout.size = random_size(MAX_SHARDS * payload_of(&layout) - 1);
        checked_group(&layout, cost_by_counting);
    }
}

UNIT_TEST(no_run_costs_a_stripe_more_than_its_parity)
{
    for_each_setting(count_runs);
}

static void check_file(const struct parity_layout *layout, const struct parity_layout *grown)
{
    struct group before = {0};

    for (uint64_t index = 0; before.content.end < layout->size; index++) {
        struct group group = group_at(layout, before.content.end);
        struct group later = group_at(grown, before.content.end);

        check_code(&group);
        check_runs(&group, cost_by_formula);
        REQUIRE(layout, group.index == index && group.content.start == before.content.end);
        REQUIRE(layout, group.stored.start == before.stored.end);
        REQUIRE(layout, group.region.start >= before.region.end);
        REQUIRE(layout, group_at(layout, group.content.end - 1).index == index);
        REQUIRE(layout, group_by_region(layout, group.region.start).index == index);
        REQUIRE(layout, group_by_region(layout, group.region.end - 1).index == index);

        REQUIRE(grown, later.index == index && later.region.start == group.region.start);
        if (group.content.end < layout->size) {
            REQUIRE(grown, later.content.end == group.content.end);
            REQUIRE(grown, later.region.end == group.region.end);
            REQUIRE(grown, memcmp(&later.code, &group.code, sizeof(group.code)) == 0);
        }
        before = group;
    }
    REQUIRE(layout, before.content.end == layout->size);
    REQUIRE(layout, before.region.end <= space_limit(layout));
}

static void check_files(struct parity_layout layout)
{
    uint64_t part = PART_SHARDS * payload_of(&layout);
    struct parity_layout grown = layout;

    for (unsigned i = 0; i < 60; i++) {
        layout.size =
            i % 2 ? random_size(20 * part) : (1 + seeded_below(20)) * part + seeded_below(3) - 1;
        grown.size = layout.size + random_size(i % 3 ? 3 * part : MIB * MIB * MIB);
        check_file(&layout, &grown);
    }
}

UNIT_TEST(regions_lie_apart_and_stay_as_a_file_grows)
{
    for_each_setting(check_files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_length_has_a_code_within_the_limits),
        cmocka_unit_test(no_run_costs_a_stripe_more_than_its_parity),
        cmocka_unit_test(regions_lie_apart_and_stay_as_a_file_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
