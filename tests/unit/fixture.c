#include "tests/unit/fixture.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "tests/unit/oracle.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define POISON 0xdb

static size_t add_input(struct batch *batch, const void *data, size_t length)
{
    size_t offset = round_up(batch->used.input_bytes, BATCH_ALIGN);
    size_t padded_bytes = round_up(length, BATCH_ALIGN);

    assert_true(offset + padded_bytes <= batch->capacity.input_bytes);
    seeded_fill(batch->input + offset, padded_bytes);
    if (data)
        memcpy(batch->input + offset, data, length);
    batch->used.input_bytes = offset + length;
    return offset;
}

struct hash_job *fixture_add_hash(struct batch *batch, unsigned algs, const void *data,
                                  size_t length)
{
    assert_true(batch->used.hash_jobs < batch->capacity.hash_jobs);

    struct hash_job *job = &batch->hash_jobs[batch->used.hash_jobs++];
    *job = (struct hash_job){
        .offset = add_input(batch, data, length), .length = length, .algs = (uint16_t)algs};
    memset(&job->state, POISON, sizeof(job->state));
    return job;
}

struct cipher_job *fixture_add_cipher(struct batch *batch, const void *data, size_t length)
{
    assert_true(batch->used.cipher_jobs < batch->capacity.cipher_jobs);

    struct cipher_job *job = &batch->cipher_jobs[batch->used.cipher_jobs++];
    seeded_fill(job, sizeof(*job));
    job->input_offset = add_input(batch, data, length);
    /* With gaps now and then, so that the two offsets differ. */
    job->output_offset =
        round_up(batch->used.output_bytes, BATCH_ALIGN) + seeded_below(2) * BATCH_ALIGN;
    job->length = length;
    job->aad_bytes = seeded_below(CIPHER_MAX_AAD_BYTES + 1);
    job->decrypt = false;
    batch->used.output_bytes = job->output_offset + length;
    batch->fetch_output = true;
    assert_true(batch->used.output_bytes <= batch->capacity.output_bytes);
    return job;
}

void fixture_make_decrypt(struct batch *batch, struct cipher_job *job)
{
    uint8_t *data = batch->input + job->input_offset;

    oracle_encrypt(job, data, data, job->tag);
    job->decrypt = true;
}

static uint64_t work_sum(const struct batch *batch)
{
    uint64_t sum = digest_xxh3(batch->input, batch->used.input_bytes, 0);

    sum = digest_xxh3(batch->hash_jobs, batch->used.hash_jobs * sizeof(struct hash_job), sum);
    sum = digest_xxh3(batch->parity_jobs, batch->used.parity_jobs * sizeof(struct parity_job), sum);
    return digest_xxh3(batch->cipher_jobs, batch->used.cipher_jobs * sizeof(struct cipher_job),
                       sum);
}

static void assert_poison(const void *data, size_t length)
{
    for (size_t i = 0; i < length; i++)
        assert_int_equal(((const uint8_t *)data)[i], POISON);
}

void fixture_run(struct fixture *fixture)
{
    struct batch *batch = &fixture->batch;
    const struct batch_size *used = &batch->used;
    uint64_t sum = work_sum(batch);
    struct device_error error;

    assert_true(used->hash_jobs < batch->capacity.hash_jobs &&
                used->cipher_jobs < batch->capacity.cipher_jobs &&
                used->shard_bytes < batch->capacity.shard_bytes);
    memset(batch->output, POISON, used->output_bytes);
    memset(batch->shards, POISON, used->shard_bytes + SHARD_BYTES);
    memset(batch->hash_results, POISON, (used->hash_jobs + 1) * sizeof(struct digests));
    memset(batch->cipher_results, POISON, (used->cipher_jobs + 1) * sizeof(struct cipher_result));
    if (device_stream_run(fixture->stream, &error))
        fail_msg("%s", error.text);
    assert_true(sum == work_sum(batch));
    assert_poison(&batch->hash_results[used->hash_jobs], sizeof(struct digests));
    assert_poison(&batch->cipher_results[used->cipher_jobs], sizeof(struct cipher_result));
    assert_poison(batch->shards + used->shard_bytes, SHARD_BYTES);
}

static void check_hash(const struct batch *batch, size_t index)
{
    const struct hash_job *job = &batch->hash_jobs[index];
    const uint8_t *area = job->flags & HASH_OUTPUT ? batch->output : batch->input;
    struct digests expected;

    oracle_digests(job->algs, area + job->offset, job->length, &expected);
    if (job->flags & HASH_BLOCK)
        oracle_blake3(area + job->offset, job->length, job->position, false,
                      DIGEST_OF(&expected, DIGEST_BLAKE3));

    unsigned wrong = digests_differ(&expected, &batch->hash_results[index], job->algs);
    if (wrong)
        fail_msg("hash job %zu, of %u bytes: wrong %s", index, job->length,
                 digest_name(__builtin_ctz(wrong)));
}

static void check_cipher(const struct batch *batch, size_t index)
{
    const struct cipher_job *job = &batch->cipher_jobs[index];
    const struct cipher_result *result = &batch->cipher_results[index];
    uint8_t expected[CIPHER_MAX_BYTES], tag[GCM_TAG_BYTES];

    /* The keystream is the same both ways, so encrypting gives a decrypting job's output too. */
    oracle_encrypt(job, batch->input + job->input_offset, expected, tag);

    bool data_right = memcmp(expected, batch->output + job->output_offset, job->length) == 0;
    bool tag_right =
        job->decrypt ? result->authentic == 1 : memcmp(tag, result->tag, sizeof(tag)) == 0;
    if (!data_right || !tag_right)
        fail_msg("cipher job %zu, %s %u + %u bytes: wrong %s", index,
                 job->decrypt ? "decrypting" : "encrypting", job->aad_bytes, job->length,
                 data_right ? "tag" : "data");
}

void fixture_check(const struct batch *batch)
{
    for (size_t i = 0; i < batch->used.cipher_jobs; i++)
        check_cipher(batch, i);
    for (size_t i = 0; i < batch->used.hash_jobs; i++)
        check_hash(batch, i);
}

void fixture_finish(struct fixture *fixture)
{
    fixture_run(fixture);
    fixture_check(&fixture->batch);
    batch_reset(&fixture->batch);
}

void fixture_assert_hex(const uint8_t *bytes, const char *hex)
{
    char actual[256];

    assert_true(strlen(hex) < sizeof(actual));
    text_hex(actual, bytes, strlen(hex) / 2);
    assert_string_equal(actual, hex);
}

int fixture_reset(void **state)
{
    struct fixture *fixture = *state;

    batch_reset(&fixture->batch);
    return 0;
}
