/* Parity jobs through the batcher, on the fake device or a GPU. Only the fake one has faults. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"
#include "batch/ring.h"
#include "tests/unit/group.h"
#include "tests/unit/oracle.h"
#include "tests/unit/unit.h"

#define EXIT_SKIPPED 77
#define CHUNK_SHARDS 256
#define MAX_REQUESTS 32

static const struct batcher_options options = {.backend = BACKEND_CUDA};

/* One parity job, and a hash job over its input. */
struct request {
    struct reservation reservation;
    uint8_t *shards;
    struct digests digests, expected;
    int error;
    sem_t delivered;
};

static void deliver(struct reservation *reservation, const struct batch *batch, int error)
{
    struct request *request = CONTAINER_OF(reservation, struct request, reservation);

    if (request->shards)
        memcpy(request->shards, batch->shards + reservation->start.shard_bytes,
               reservation->size.shard_bytes);
    request->digests = batch->hash_results[reservation->start.hash_jobs];
    request->error = error;
    sem_post(&request->delivered);
}

static void submit(struct batcher *batcher, struct request *request, struct parity_job job,
                   const uint8_t *input, uint8_t *shards)
{
    size_t inputs = job.kind == PARITY_DECODE ? job.code.data_columns : job.count;
    size_t outputs = job.kind == PARITY_DECODE ? job.erasures.count : job.count;
    struct reservation *reservation = &request->reservation;

    *request = (struct request){.reservation.deliver = deliver, .shards = shards};
    reservation->size = (struct batch_size){.input_bytes = input ? inputs * SHARD_BYTES : 0,
                                            .hash_jobs = 1,
                                            .parity_jobs = 1,
                                            .shard_bytes = shards ? outputs * SHARD_BYTES : 0};
    sem_init(&request->delivered, 0, 0);
    assert_int_equal(batcher_reserve(batcher, reservation), 0);

    struct batch *batch = reservation->batch;
    struct hash_job hash = {.offset = reservation->start.input_bytes,
                            .length = input ? SHARD_BYTES : 0,
                            .algs = DIGEST_STRONG};
    job.input_offset = reservation->start.input_bytes;
    job.shards_offset = reservation->start.shard_bytes;
    if (input)
        memcpy(batch->input + job.input_offset, input, reservation->size.input_bytes);
    oracle_digests(hash.algs, batch->input + hash.offset, hash.length, &request->expected);
    batch->hash_jobs[reservation->start.hash_jobs] = hash;
    batch->parity_jobs[reservation->start.parity_jobs] = job;
    batcher_submit(batcher, reservation);
}

/* Returns whether the GPU ran them all. The digests must be right either way. */
static bool await(struct request *requests, size_t count)
{
    bool by_gpu = true;

    for (struct request *request = requests; request < requests + count; request++) {
        assert_int_equal(sem_wait(&request->delivered), 0);
        sem_destroy(&request->delivered);
        assert_int_equal(request->error, 0);
        assert_int_equal(digests_differ(&request->digests, &request->expected, DIGEST_STRONG), 0);
        by_gpu &= request->reservation.by_gpu;
    }
    return by_gpu;
}

/* Encodes all of the data or fetches all of the parity, with every piece in flight at once. */
static bool run_pieces(struct batcher *batcher, const struct group *group,
                       const struct arena_claim *claim, uint8_t *fetched)
{
    uint32_t shards = fetched ? erasure_parity_shards(&group->code) : group->data_shards;
    struct parity_job job = {.kind = fetched ? PARITY_FETCH : PARITY_ENCODE,
                             .code = group->code,
                             .accumulator_offset = claim->offset};
    struct request requests[MAX_REQUESTS];
    size_t count = 0;

    for (; job.first < shards; job.first += job.count) {
        size_t at = (size_t)job.first * SHARD_BYTES;

        job.count = min_u64(shards - job.first, fetched ? RESERVE_MAX_SHARDS : CHUNK_SHARDS);
        assert_true(count < MAX_REQUESTS);
        submit(batcher, &requests[count++], job, fetched ? NULL : group->data + at,
               fetched ? fetched + at : NULL);
    }
    return await(requests, count);
}

/* Returns whether the GPU did it all, and then the parity must be right. */
static bool encodes(struct batcher *batcher, struct erasure_code code)
{
    struct arena_claim claim;
    struct group group;

    group_init(&group, code);

    uint8_t *parity = test_malloc(group.parity_bytes);
    assert_true(batcher_claim_accumulators(batcher, &claim, group.parity_bytes));

    bool by_gpu =
        run_pieces(batcher, &group, &claim, NULL) && run_pieces(batcher, &group, &claim, parity);
    batcher_release_accumulators(batcher, &claim);
    if (by_gpu)
        group_assert_parity(&group, parity);
    test_free(parity);
    group_destroy(&group);
    return by_gpu;
}

/* The slot is told that the time is up, which saves waiting for it. */
static void time_out(struct batcher *batcher, struct slot *slot)
{
    for (bool hung = false; !hung; clock_sleep(MILLISECOND_NS)) {
        pthread_mutex_lock(&batcher->lock);
        slot_check_timeout(slot, clock_now_ns() + 60 * SECOND_NS);
        hung = slot->hung;
        pthread_mutex_unlock(&batcher->lock);
    }
}

/* Returns whether the GPU did it. The shards must be right either way. */
static bool decodes(struct batcher *batcher, bool hangs)
{
    static uint8_t stripe[20 * SHARD_BYTES], rebuilt[3 * SHARD_BYTES];
    struct parity_job job = {.kind = PARITY_DECODE, .code = {1, 20, 5}};
    struct request request;
    struct group group;

    group_init(&group, job.code);
    job.erasures = group_random_erasures(&job.code, 3);
    group_damage(&group, &job.erasures, stripe);
    submit(batcher, &request, job, stripe, rebuilt);
    if (hangs)
        time_out(batcher, request.reservation.slot);

    bool by_gpu = await(&request, 1);
    group_assert_rebuilt(&group, &job.erasures, rebuilt);
    group_destroy(&group);
    return by_gpu;
}

/* With one of the fake device's variables, unless that is NULL. */
static struct batcher *open_with(const char *variable, const char *value)
{
    struct batcher *batcher;

    if (variable)
        setenv(variable, value, true);
    assert_int_equal(batcher_open(&batcher, &options), 0);
    if (variable)
        unsetenv(variable);
    return batcher;
}

static void assert_no_claim(struct batcher *batcher)
{
    struct arena_claim claim;

    assert_false(batcher_claim_accumulators(batcher, &claim, SHARD_BYTES));
}

UNIT_TEST(groups_take_turns_in_accumulators_that_come_with_the_first)
{
    struct batcher *batcher = open_with("SUMFS_FAKE_DELAY_MS", "5");
    struct batcher_status status;

    assert_true(decodes(batcher, false));
    batcher_status(batcher, &status);
    assert_int_equal(status.gpu_parity_bytes, 3 * SHARD_BYTES);
    assert_null(batcher->gpu->accumulators);
    assert_true(encodes(batcher, (struct erasure_code){50, 128, 7}));
    assert_true(encodes(batcher, (struct erasure_code){2, 128, 128}));
    assert_true(encodes(batcher, (struct erasure_code){1, 1, 1}));
    batcher_close(batcher);
}

UNIT_TEST(claims_share_the_accumulators_until_none_are_left)
{
    struct batcher *batcher = open_with(NULL, NULL);
    size_t all = batcher->accumulators.bytes;
    struct arena_claim most, rest;

    assert_true(batcher_claim_accumulators(batcher, &most, all - 14 * SHARD_BYTES));
    assert_true(encodes(batcher, (struct erasure_code){2, 128, 7}));
    assert_true(batcher_claim_accumulators(batcher, &rest, 14 * SHARD_BYTES));
    assert_no_claim(batcher);
    batcher_release_accumulators(batcher, &most);
    batcher_release_accumulators(batcher, &rest);
    batcher_close(batcher);
}

UNIT_TEST(without_a_gpu_nothing_is_claimed_and_the_cpu_decodes)
{
    struct batcher *batcher;

    assert_int_equal(batcher_open(&batcher, &(struct batcher_options){.backend = BACKEND_CPU}), 0);
    assert_no_claim(batcher);
    assert_false(decodes(batcher, false));
    batcher_close(batcher);
}

/* The first run encodes, and the second fetches. */
UNIT_TEST(a_failure_is_told_to_the_job_that_it_cost)
{
    const char *const runs[] = {"1", "2"};

    for (size_t i = 0; i < ARRAY_LENGTH(runs); i++) {
        struct batcher *batcher = open_with("SUMFS_FAKE_FAIL_AT", runs[i]);

        assert_false(encodes(batcher, (struct erasure_code){2, 10, 3}));
        assert_int_equal(batcher_backend(batcher), BACKEND_CPU);
        assert_no_claim(batcher);
        assert_false(decodes(batcher, false));
        batcher_close(batcher);
    }
}

UNIT_TEST(a_card_without_room_keeps_its_other_work)
{
    struct batcher *batcher = open_with("SUMFS_FAKE_NO_ROOM", "1");

    assert_false(encodes(batcher, (struct erasure_code){20, 128, 3}));
    assert_no_claim(batcher);
    assert_int_equal(batcher_backend(batcher), BACKEND_CUDA);
    assert_true(decodes(batcher, false));
    batcher_close(batcher);
}

/* A batcher that hung is never freed. Static, so that the leak checker finds them. */
UNIT_TEST(a_batch_that_hangs_goes_to_the_cpu)
{
    static const uint8_t data[SHARD_BYTES] = {1};
    static struct batcher *volatile encoder, *volatile decoder;
    struct parity_job job = {.kind = PARITY_ENCODE, .code = {1, 1, 1}, .count = 1};
    struct request request;

    encoder = open_with("SUMFS_FAKE_HANG_AT", "1");
    submit(encoder, &request, job, data, NULL);
    time_out(encoder, request.reservation.slot);
    assert_false(await(&request, 1));
    assert_no_claim(encoder);
    batcher_close(encoder);

    decoder = open_with("SUMFS_FAKE_HANG_AT", "1");
    assert_false(decodes(decoder, true));
    batcher_close(decoder);
}

int main(void)
{
    const struct CMUnitTest on_any_device[] = {
        cmocka_unit_test(groups_take_turns_in_accumulators_that_come_with_the_first),
        cmocka_unit_test(claims_share_the_accumulators_until_none_are_left),
        cmocka_unit_test(without_a_gpu_nothing_is_claimed_and_the_cpu_decodes),
    };
    const struct CMUnitTest with_faults[] = {
        cmocka_unit_test(a_failure_is_told_to_the_job_that_it_cost),
        cmocka_unit_test(a_card_without_room_keeps_its_other_work),
        cmocka_unit_test(a_batch_that_hangs_goes_to_the_cpu),
    };
    struct device_error error;
    struct device *device;

    if (device_open(&device, &error)) {
        printf("SKIPPED, no GPU: %s\n", error.text);
        return EXIT_SKIPPED;
    }

    bool fake = strcmp(device_name(device), "fake GPU") == 0;
    device_close(device);

    int failures = cmocka_run_group_tests(on_any_device, NULL, NULL);
    if (fake)
        failures += cmocka_run_group_tests(with_faults, NULL, NULL);
    return failures != 0;
}
