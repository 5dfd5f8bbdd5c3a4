/* The self test must notice any one wrong result. This file is a device that can corrupt each. */
#include <errno.h>
#include <string.h>

#include "kernels/device.h"
#include "kernels/device_error.h"
#include "tests/unit/unit.h"

struct device_stream {
    struct device *device;
    struct batch *batch;
};

struct device {
    struct device_stream stream;
    int accumulators_result, open_result, run_result;
    int streams_open;
    int corrupt_at; /* which of the results to corrupt, from 1 */
    int results;    /* how many the last run had */
};

int device_accumulators_open(struct device *device, size_t bytes,
                             struct device_accumulators **accumulators, struct device_error *error)
{
    device_error_set(error, "no room");
    *accumulators = device->accumulators_result ? NULL : test_calloc(1, bytes);
    return device->accumulators_result;
}

/* cmocka fails a test that leaks them. */
void device_accumulators_close(struct device_accumulators *accumulators)
{
    if (accumulators)
        test_free(accumulators);
}

int device_stream_open(struct device *device, struct batch *batch, struct device_stream **stream,
                       struct device_error *error)
{
    device_error_set(error, "open failed");
    device->stream = (struct device_stream){device, batch};
    *stream = device->open_result ? NULL : &device->stream;
    device->streams_open += *stream != NULL;
    return device->open_result;
}

static bool corrupt_next(struct device *device)
{
    return ++device->results == device->corrupt_at;
}

static void run_parity_job(struct device *device, struct batch *batch, const struct parity_job *job)
{
    uint8_t *sums = (uint8_t *)batch->accumulators, *shards = batch->shards + job->shards_offset;
    size_t count = job->kind == PARITY_DECODE ? job->erasures.count : job->count;

    if (job->kind == PARITY_ENCODE) {
        if (!corrupt_next(device))
            erasure_encode(&job->code, job->first, count, batch->input + job->input_offset, sums);
        return;
    }
    if (job->kind == PARITY_FETCH)
        memcpy(shards, sums, count * SHARD_BYTES);
    for (size_t shard = 1; shard <= count; shard++)
        shards[shard * SHARD_BYTES - 1] ^= corrupt_next(device);
}

int device_stream_run(struct device_stream *stream, struct device_error *error)
{
    struct device *device = stream->device;
    struct batch *batch = stream->batch;

    assert_int_equal(batch_run_cpu(batch), 0);
    for (size_t i = 0; i < batch->used.hash_jobs; i++)
        for (int alg = 0; alg < DIGEST_ALGS; alg++)
            if (batch->hash_jobs[i].algs & DIGEST_BIT(alg))
                *(DIGEST_OF(&batch->hash_results[i], alg) + digest_bytes(alg) - 1) ^=
                    corrupt_next(device);
    for (size_t i = 0; i < batch->used.cipher_jobs; i++) {
        const struct cipher_job *job = &batch->cipher_jobs[i];
        struct cipher_result *result = &batch->cipher_results[i];

        if (!job->decrypt || result->authentic)
            batch->output[job->output_offset + job->length - 1] ^= corrupt_next(device);
        if (job->decrypt)
            result->authentic ^= corrupt_next(device);
        else
            result->tag[GCM_TAG_BYTES - 1] ^= corrupt_next(device);
    }
    for (size_t i = 0; i < batch->used.parity_jobs; i++)
        run_parity_job(device, batch, &batch->parity_jobs[i]);
    device_error_set(error, "run failed");
    return device->run_result;
}

void device_stream_close(struct device_stream *stream)
{
    if (stream)
        stream->device->streams_open--;
}

UNIT_TEST(each_wrong_result_is_refused)
{
    struct device correct = {0};
    struct device_error error;

    assert_int_equal(device_self_test(&correct, &error), 0);
    assert_true(correct.results > 0);
    for (int corrupt_at = 1; corrupt_at <= correct.results; corrupt_at++) {
        struct device device = {.corrupt_at = corrupt_at};

        assert_int_equal(device_self_test(&device, &error), -EIO);
        assert_non_null(strstr(error.text, "wrong answer"));
        assert_int_equal(device.streams_open, 0);
    }
}

UNIT_TEST(a_failure_keeps_its_cause)
{
    struct device cannot_open = {.open_result = -EIO}, cannot_run = {.run_result = -EIO};
    struct device full = {.accumulators_result = -EIO};
    struct device_error error;

    assert_int_equal(device_self_test(&full, &error), -EIO);
    assert_string_equal(error.text, "no room");
    assert_int_equal(device_self_test(&cannot_open, &error), -EIO);
    assert_string_equal(error.text, "open failed");
    assert_int_equal(device_self_test(&cannot_run, &error), -EIO);
    assert_string_equal(error.text, "run failed");
    assert_int_equal(cannot_run.streams_open, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wrong_result_is_refused),
        cmocka_unit_test(a_failure_keeps_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
