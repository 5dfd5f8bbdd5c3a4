/* Parity jobs on whichever device is linked in. Every case leaves the accumulators zeroed. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/util.h"
#include "tests/unit/fixture.h"
#include "tests/unit/group.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define ACCUMULATOR_BYTES (16 * MIB)
#define RANDOM_CODES 12
#define SMALL_FILES 256
#define STREAMS 8
/* Both odd, so that adding the same data this often is adding it once. */
#define STREAM_RUNS 3
#define STREAM_JOBS 5

/* What the kind of job does not use is random. */
static struct parity_job *add_job(struct batch *batch, enum parity_job_kind kind,
                                  const struct group *group, size_t input_shards,
                                  size_t output_shards)
{
    assert_true(batch->used.parity_jobs < batch->capacity.parity_jobs);

    struct parity_job *job = &batch->parity_jobs[batch->used.parity_jobs++];
    seeded_fill(job, sizeof(*job));
    job->kind = kind;
    if (group)
        job->code = group->code;
    if (input_shards) {
        job->input_offset = round_up(batch->used.input_bytes, BATCH_ALIGN);
        batch->used.input_bytes = job->input_offset + input_shards * SHARD_BYTES;
    }
    if (output_shards) {
        job->shards_offset = batch->used.shard_bytes;
        batch->used.shard_bytes += output_shards * SHARD_BYTES;
    }
    assert_true(batch->used.input_bytes <= batch->capacity.input_bytes &&
                batch->used.shard_bytes <= batch->capacity.shard_bytes);
    return job;
}

static void add_encode(struct batch *batch, const struct group *group, uint64_t accumulator_offset,
                       uint32_t first, uint32_t count)
{
    struct parity_job *job = add_job(batch, PARITY_ENCODE, group, count, 0);

    job->accumulator_offset = accumulator_offset;
    job->first = first;
    job->count = count;
    if (count)
        memcpy(batch->input + job->input_offset, group->data + (size_t)first * SHARD_BYTES,
               (size_t)count * SHARD_BYTES);
}

/* In pieces of random size. Returns where the parity will be. */
static const uint8_t *add_fetches(struct batch *batch, const struct group *group,
                                  uint64_t accumulator_offset)
{
    const uint8_t *parity = batch->shards + batch->used.shard_bytes;
    uint32_t shards = erasure_parity_shards(&group->code);

    for (uint32_t first = 0, count; first < shards; first += count) {
        count = min_u64(shards - first, 1 + seeded_below(ERASURE_MAX_ROWS));

        struct parity_job *job = add_job(batch, PARITY_FETCH, group, 0, count);
        job->accumulator_offset = accumulator_offset;
        job->first = first;
        job->count = count;
    }
    return parity;
}

static const struct parity_job *add_decode(struct batch *batch, const struct group *group,
                                           uint32_t lost)
{
    struct erasures erasures = group_random_erasures(&group->code, lost);
    struct parity_job *job =
        add_job(batch, PARITY_DECODE, group, group->code.data_columns, erasures.count);

    job->erasures = erasures;
    group_damage(group, &erasures, batch->input + job->input_offset);
    return job;
}

static void fetch_and_compare(struct fixture *fixture, const struct group *group,
                              uint64_t accumulator_offset)
{
    const uint8_t *parity = add_fetches(&fixture->batch, group, accumulator_offset);

    fixture_finish(fixture);
    group_assert_parity(group, parity);
}

/* The last piece first, each in a batch of its own, with a hash job that moves its input. */
static void encode_in_pieces(struct fixture *fixture, struct erasure_code code)
{
    struct group group;

    group_init(&group, code);

    uint64_t offset =
        seeded_below((ACCUMULATOR_BYTES - group.parity_bytes) / SHARD_BYTES + 1) * SHARD_BYTES;
    for (uint32_t end = group.data_shards, first; end; end = first) {
        first = seeded_below(end);
        fixture_add_hash(&fixture->batch, DIGEST_STRONG, NULL, seeded_below(SHARD_BYTES));
        add_encode(&fixture->batch, &group, offset, first, end - first);
        fixture_finish(fixture);
    }
    fetch_and_compare(fixture, &group, offset);
    group_destroy(&group);
}

static void encodes_extreme_codes(void **state)
{
    const struct erasure_code codes[] = {{1, 1, 1},   {1, 255, 1}, {1, 1, 128}, {1, 128, 128},
                                         {2, 128, 7}, {3, 20, 8},  {3, 20, 9},  {512, 3, 7}};

    for (size_t i = 0; i < ARRAY_LENGTH(codes); i++)
        encode_in_pieces(*state, codes[i]);
}

static void encodes_random_codes(void **state)
{
    for (int i = 0; i < RANDOM_CODES; i++)
        encode_in_pieces(*state,
                         i % 3 ? group_random_code(8, 12) : group_random_code(2, ERASURE_MAX_ROWS));
}

/* With so many jobs beside it, the large one has more tiles than blocks. */
static void one_batch_holds_many_codes_and_kinds(void **state)
{
    struct fixture *fixture = *state;
    struct batch *batch = &fixture->batch;
    struct group groups[SMALL_FILES];
    const uint8_t *parity[SMALL_FILES];
    uint64_t offset = 0;

    for (size_t i = 0; i < SMALL_FILES; i++) {
        struct erasure_code small = {1, 1 + seeded_below(8), 1 + seeded_below(3)};

        group_init(&groups[i], i ? small : (struct erasure_code){37, 3, 10});
        /* A fetch sees what the batch encodes, wherever it stands. */
        parity[i] = add_fetches(batch, &groups[i], offset);
        add_encode(batch, &groups[i], offset, 0, groups[i].data_shards);
        if (i % 2)
            add_job(batch, PARITY_NOTHING, NULL, 0, 0);
        else
            add_encode(batch, &groups[i], offset, 0, 0);
        offset += groups[i].parity_bytes;
    }

    const struct parity_job *decode = add_decode(batch, &groups[1], 2);
    fixture_run(fixture);
    group_assert_rebuilt(&groups[1], &decode->erasures, batch->shards + decode->shards_offset);
    for (size_t i = 0; i < SMALL_FILES; i++) {
        group_assert_parity(&groups[i], parity[i]);
        group_destroy(&groups[i]);
    }
}

static void a_fetch_leaves_zeros(void **state)
{
    struct fixture *fixture = *state;
    struct group group;

    group_init(&group, (struct erasure_code){5, 4, 3});
    add_encode(&fixture->batch, &group, 0, 0, group.data_shards);
    fetch_and_compare(fixture, &group, 0);
    memset(group.parity, 0, group.parity_bytes);
    fetch_and_compare(fixture, &group, 0);
    group_destroy(&group);
}

struct adder {
    pthread_t thread;
    struct batch batch;
    struct device_stream *stream;
    struct device_error error;
    int result;
};

static void *add_repeatedly(void *argument)
{
    struct adder *adder = argument;

    for (int i = 0; i < STREAM_RUNS && !adder->result; i++)
        adder->result = device_stream_run(adder->stream, &adder->error);
    return NULL;
}

/* Short runs seldom meet, but the jobs of one batch always do. */
static void streams_add_to_the_same_shards_at_once(void **state)
{
    const uint32_t stripes = 16;
    const struct batch_size capacity = {.input_bytes = STREAM_JOBS * stripes * SHARD_BYTES,
                                        .parity_jobs = STREAM_JOBS};
    struct fixture *fixture = *state;
    struct adder adders[STREAMS] = {0};
    struct group group;

    group_init(&group, (struct erasure_code){stripes, STREAMS, 7});
    for (uint32_t i = 0; i < STREAMS; i++) {
        struct adder *adder = &adders[i];

        assert_int_equal(batch_init(&adder->batch, &capacity), 0);
        adder->batch.accumulators = fixture->batch.accumulators;
        for (int job = 0; job < STREAM_JOBS; job++)
            add_encode(&adder->batch, &group, 0, i * stripes,
                       min_u64(stripes, group.data_shards - i * stripes));
        if (device_stream_open(fixture->device, &adder->batch, &adder->stream, &adder->error))
            fail_msg("%s", adder->error.text);
    }
    for (size_t i = 0; i < STREAMS; i++)
        assert_int_equal(pthread_create(&adders[i].thread, NULL, add_repeatedly, &adders[i]), 0);
    for (size_t i = 0; i < STREAMS; i++)
        assert_int_equal(pthread_join(adders[i].thread, NULL), 0);
    for (size_t i = 0; i < STREAMS; i++) {
        if (adders[i].result)
            fail_msg("%s", adders[i].error.text);
        device_stream_close(adders[i].stream);
        batch_destroy(&adders[i].batch);
    }
    fetch_and_compare(fixture, &group, 0);
    group_destroy(&group);
}

/* One batch, with no loss, the least, any, and the most that the code can bear. */
static void decode_losses(struct fixture *fixture, struct erasure_code code)
{
    const uint32_t losses[] = {0, 1, 1 + seeded_below(code.parity_rows), code.parity_rows};
    struct batch *batch = &fixture->batch;
    struct group group;

    group_init(&group, code);
    for (size_t i = 0; i < ARRAY_LENGTH(losses); i++)
        add_decode(batch, &group, losses[i]);
    fixture_run(fixture);
    for (size_t i = 1; i < ARRAY_LENGTH(losses); i++)
        group_assert_rebuilt(&group, &batch->parity_jobs[i].erasures,
                             batch->shards + batch->parity_jobs[i].shards_offset);
    batch_reset(batch);
    group_destroy(&group);
}

static void decodes_extreme_codes(void **state)
{
    const struct erasure_code codes[] = {{1, 1, 1},   {1, 255, 1}, {1, 1, 128}, {1, 128, 128},
                                         {1, 128, 7}, {1, 248, 8}, {1, 9, 9},   {1, 223, 33}};

    for (size_t i = 0; i < ARRAY_LENGTH(codes); i++)
        decode_losses(*state, codes[i]);
}

static void decodes_random_codes(void **state)
{
    for (int i = 0; i < RANDOM_CODES; i++)
        decode_losses(*state, group_random_code(1, i % 3 ? 20 : ERASURE_MAX_ROWS));
}

static void a_system_without_a_solution_is_refused(void **state)
{
    const struct erasures repeats[] = {{3, {3, 0, 3}, {0, 1, 2}}, {3, {0, 1, 2}, {2, 1, 1}}};
    struct fixture *fixture = *state;
    struct device_error error;
    struct group group;

    group_init(&group, (struct erasure_code){1, 4, 3});
    add_decode(&fixture->batch, &group, 3);
    for (size_t i = 0; i < ARRAY_LENGTH(repeats); i++) {
        fixture->batch.parity_jobs[0].erasures = repeats[i];
        assert_int_equal(device_stream_run(fixture->stream, &error), -EIO);
    }
    group_destroy(&group);
}

int parity_cases_run(struct fixture *fixture)
{
    const struct CMUnitTest parity_cases[] = {
        FIXTURE_TEST(encodes_extreme_codes),
        FIXTURE_TEST(encodes_random_codes),
        FIXTURE_TEST(one_batch_holds_many_codes_and_kinds),
        FIXTURE_TEST(a_fetch_leaves_zeros),
        FIXTURE_TEST(streams_add_to_the_same_shards_at_once),
        FIXTURE_TEST(decodes_extreme_codes),
        FIXTURE_TEST(decodes_random_codes),
        FIXTURE_TEST(a_system_without_a_solution_is_refused),
    };
    struct device_accumulators **accumulators = &fixture->batch.accumulators;
    struct device_error error;

    if (device_accumulators_open(fixture->device, ACCUMULATOR_BYTES, accumulators, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }

    int failures = cmocka_run_group_tests(parity_cases, NULL, NULL);
    device_accumulators_close(*accumulators);
    *accumulators = NULL;
    return failures;
}
