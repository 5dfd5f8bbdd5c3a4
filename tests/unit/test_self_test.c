/* The self test must notice any one wrong result. This file is a device that can spoil each. */
#include <errno.h>
#include <string.h>

#include "kernels/device.h"
#include "kernels/device_error.h"
#include "tests/unit/unit.h"

struct device_lane {
    struct device *device;
    struct batch *batch;
};

struct device {
    struct device_lane lane;
    int open_result, run_result;
    int lanes_open;
    int spoil;   /* which of the results to spoil, from 1 */
    int results; /* how many the last run had */
};

int device_lane_open(struct device *device, struct batch *batch, struct device_lane **lane,
                     struct device_error *error)
{
    device_error_set(error, "open failed");
    device->lane = (struct device_lane){device, batch};
    *lane = device->open_result ? NULL : &device->lane;
    device->lanes_open += *lane != NULL;
    return device->open_result;
}

static bool next_is_spoilt(struct device *device)
{
    return ++device->results == device->spoil;
}

int device_lane_run(struct device_lane *lane, struct device_error *error)
{
    struct device *device = lane->device;
    struct batch *batch = lane->batch;

    assert_int_equal(batch_run_cpu(batch), 0);
    for (size_t i = 0; i < batch->used.hash_jobs; i++)
        for (int alg = 0; alg < DIGEST_STRONG_ALGS; alg++)
            batch->hash_results[i].of[alg][digest_bytes(alg) - 1] ^= next_is_spoilt(device);
    for (size_t i = 0; i < batch->used.cipher_jobs; i++) {
        const struct cipher_job *job = &batch->cipher_jobs[i];
        struct cipher_result *result = &batch->cipher_results[i];

        if (!job->decrypt || result->authentic)
            batch->output[job->output_offset + job->length - 1] ^= next_is_spoilt(device);
        if (job->decrypt)
            result->authentic ^= next_is_spoilt(device);
        else
            result->tag[GCM_TAG_BYTES - 1] ^= next_is_spoilt(device);
    }
    device_error_set(error, "run failed");
    return device->run_result;
}

void device_lane_close(struct device_lane *lane)
{
    if (lane)
        lane->device->lanes_open--;
}

UNIT_TEST(each_wrong_result_is_refused)
{
    struct device sound = {0};
    struct device_error error;

    assert_int_equal(device_self_test(&sound, &error), 0);
    assert_true(sound.results > 0);
    for (int spoil = 1; spoil <= sound.results; spoil++) {
        struct device device = {.spoil = spoil};

        assert_int_equal(device_self_test(&device, &error), -EIO);
        assert_non_null(strstr(error.text, "wrong answer"));
        assert_int_equal(device.lanes_open, 0);
    }
}

UNIT_TEST(a_failure_keeps_its_cause)
{
    struct device cannot_open = {.open_result = -EIO}, cannot_run = {.run_result = -EIO};
    struct device_error error;

    assert_int_equal(device_self_test(&cannot_open, &error), -EIO);
    assert_string_equal(error.text, "open failed");
    assert_int_equal(device_self_test(&cannot_run, &error), -EIO);
    assert_string_equal(error.text, "run failed");
    assert_int_equal(cannot_run.lanes_open, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wrong_result_is_refused),
        cmocka_unit_test(a_failure_keeps_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
