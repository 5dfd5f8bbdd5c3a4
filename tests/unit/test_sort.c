/* The CPU and whichever device is linked in give the order of a stable sort. */
#include <string.h>

#include "base/util.h"
#include "batch/sorter.h"
#include "kernels/device.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define EXIT_SKIPPED 77

/* With --long it is 28, which takes 8 GiB of memory. */
static unsigned most_bits = 20;

static uint64_t key_of(uint64_t index, uint64_t seed, uint64_t mask)
{
    return digest_xxh3(&index, sizeof(index), seed) & mask;
}

/* Each value is its pair's first place, so this shows that the order is the one stable order. */
static void check_sort(struct sorter *sorter, size_t count, uint64_t mask)
{
    struct pairs *pairs = &sorter->pairs;
    uint64_t seed = seeded_below(UINT32_MAX);

    for (pairs->count = 0; pairs->count < count; pairs->count++) {
        pairs->keys[pairs->count] = key_of(pairs->count, seed, mask);
        pairs->values[pairs->count] = pairs->count;
    }
    sorter->gpu_pairs = 0;
    assert_int_equal(sorter_sort(sorter), 0);
    assert_int_equal(pairs->count, count);
    assert_int_equal(sorter->gpu_pairs, sorter->backend == BACKEND_CUDA ? count : 0);
    for (size_t i = 0; i < count; i++) {
        uint64_t key = pairs->keys[i], value = pairs->values[i];

        if (value >= count || key != key_of(value, seed, mask) ||
            (i && (pairs->keys[i - 1] == key ? pairs->values[i - 1] >= value
                                             : pairs->keys[i - 1] > key)))
            fail_msg("pair %zu of %zu is wrong", i, count);
    }
}

static void check_sizes(enum backend backend)
{
    /* All different, few and far apart, those of one digit, and all equal. */
    static const uint64_t masks[] = {UINT64_MAX, 0x8000000100000003, 0xff00, 0};
    struct sorter sorter;

    assert_int_equal(sorter_init(&sorter, (size_t)1 << most_bits, backend, 5), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(masks); i++) {
        for (size_t count = 0; count < sorter.capacity; count = 3 * count + 1 + seeded_below(2))
            check_sort(&sorter, count, masks[i]);
        check_sort(&sorter, sorter.capacity, masks[i]);
    }
    sorter_destroy(&sorter);
}

UNIT_TEST(on_the_cpu)
{
    check_sizes(BACKEND_CPU);
}

UNIT_TEST(on_the_device)
{
    check_sizes(BACKEND_CUDA);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_the_cpu),
                                       cmocka_unit_test(on_the_device)};
    struct device_error error;
    struct device *device;

    if (argc == 2 && strcmp(argv[1], "--long") == 0)
        most_bits = 28;
    if (device_open(&device, &error)) {
        print_message("skipped: %s\n", error.text);
        return EXIT_SKIPPED;
    }
    device_close(device);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
