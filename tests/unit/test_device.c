/* One set of cases, linked with each implementation of device.h. An argument picks cases by glob.
 */
#include <pthread.h>
#include <stdio.h>

#include "base/util.h"
#include "tests/unit/rig.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define EXIT_SKIPPED 77
#define LANES 8

static void passes_the_self_test(void **state)
{
    struct rig *rig = *state;
    struct device_error error;

    if (device_self_test(rig->device, &error))
        fail_msg("%s", error.text);
}

static void runs_without_jobs_or_bytes(void **state)
{
    struct rig *rig = *state;

    rig_finish(rig);
    rig_add_hash(&rig->batch, DIGEST_STRONG, NULL, 0);
    rig_add_cipher(&rig->batch, NULL, 0);
    rig_finish(rig);
}

struct worker {
    pthread_t thread;
    struct rig rig;
    struct device_error error;
    int result;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct rig *rig = &worker->rig;

    worker->result = device_lane_open(rig->device, &rig->batch, &rig->lane, &worker->error);
    for (int i = 0; i < 3 && !worker->result; i++)
        worker->result = device_lane_run(rig->lane, &worker->error);
    device_lane_close(rig->lane);
    return NULL;
}

/* Every other lane has no room for cipher jobs, as on a plain volume. */
static void lanes_open_run_and_close_side_by_side(void **state)
{
    struct worker workers[LANES] = {0};

    for (size_t i = 0; i < LANES; i++) {
        struct batch_size capacity = {256 * KIB, i % 2 * 64 * KIB, 40, i % 2 * 5};
        struct batch *batch = &workers[i].rig.batch;

        workers[i].rig.device = ((struct rig *)*state)->device;
        assert_int_equal(batch_init(batch, &capacity), 0);
        while (batch->used.hash_jobs < capacity.hash_jobs)
            rig_add_hash(batch, DIGEST_STRONG, NULL, seeded_below(4096));
        while (batch->used.cipher_jobs < capacity.cipher_jobs)
            rig_add_cipher(batch, NULL, seeded_below(CIPHER_MAX_BYTES));
    }
    for (size_t i = 0; i < LANES; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (size_t i = 0; i < LANES; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    for (size_t i = 0; i < LANES; i++) {
        if (workers[i].result)
            fail_msg("%s", workers[i].error.text);
        rig_check(&workers[i].rig.batch);
        batch_destroy(&workers[i].rig.batch);
    }
}

static int lane_cases_run(struct rig *rig)
{
    const struct CMUnitTest lane_cases[] = {
        RIG_TEST(passes_the_self_test),
        RIG_TEST(runs_without_jobs_or_bytes),
        RIG_TEST(lanes_open_run_and_close_side_by_side),
    };

    return cmocka_run_group_tests(lane_cases, NULL, NULL);
}

int main(int argc, char **argv)
{
    const struct batch_size capacity = {16 * MIB, 4 * MIB, RIG_MAX_HASH_JOBS, RIG_MAX_CIPHER_JOBS};
    struct device_error error = {"cannot map a batch"};
    struct rig rig = {0};
    int failures = 1;

    if (device_open(&rig.device, &error)) {
        printf("SKIPPED, no GPU: %s\n", error.text);
        return EXIT_SKIPPED;
    }
    printf("Testing %s\n", device_name(rig.device));
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (batch_init(&rig.batch, &capacity) ||
        device_lane_open(rig.device, &rig.batch, &rig.lane, &error))
        fprintf(stderr, "%s\n", error.text);
    else
        failures = lane_cases_run(&rig) + hash_cases_run(&rig) + cipher_cases_run(&rig);
    device_lane_close(rig.lane);
    batch_destroy(&rig.batch);
    device_close(rig.device);
    return failures != 0;
}
