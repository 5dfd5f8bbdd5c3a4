/* The known-answer test. It is one run, because mounting waits for it. */
#include "kernels/device.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "kernels/device_error.h"
#include "kernels/digest_piece.h"

#define INPUT_BYTES 256
/* Whole blocks, for a compression function of 64 bytes or of 128. */
#define FIRST_PIECE_BYTES 128

/* Inputs lie INPUT_BYTES apart. The cipher jobs come first, and write to the same offsets. */
enum test_input {
    INPUT_ENCRYPT,
    INPUT_DECRYPT,
    INPUT_WRONG_TAG,
    INPUT_SHORT,
    INPUT_LONG,
    TEST_INPUTS,
};

enum hash_case {
    CASE_SHORT,
    CASE_LONG,
    CASE_FIRST_PIECE,
    CASE_LAST_PIECE,
    CASE_DECRYPTED,
    CASE_BLOCK,
    HASH_CASES,
};

/* Two jobs add to the same accumulators. */
enum parity_case {
    CASE_FIRST_DATA,
    CASE_OTHER_DATA,
    CASE_FETCH,
    CASE_DECODE,
    PARITY_CASES,
};

/* With more rows than the GPU makes in one pass. */
#define STRIPES 2
#define DATA_COLUMNS 4
#define PARITY_ROWS 9
#define LOST_SHARDS 3
#define DATA_SHARDS (STRIPES * DATA_COLUMNS)
#define PARITY_BYTES (STRIPES * PARITY_ROWS * SHARD_BYTES)
#define REBUILT_BYTES (LOST_SHARDS * SHARD_BYTES)
#define DATA_OFFSET (TEST_INPUTS * INPUT_BYTES)

/* For BLAKE3 it is an uneven tree of several levels, whose chunks' numbers have 33 bits. */
#define BLOCK_BYTES (DATA_SHARDS * SHARD_BYTES + 1100)
#define BLOCK_POSITION ((uint64_t)5 << 40)

/* digest_table.h has each algorithm's answers for these. */
static const char short_message[] = "abc";
static const char long_message[] = "1234567890123456789012345678901234567890"
                                   "1234567890123456789012345678901234567890"
                                   "1234567890123456789012345678901234567890"
                                   "1234567890123456789012345678901234567890";

/* Test case 16 of McGrew and Viega's GCM specification. */
static const char key_hex[] = "feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308";
static const char nonce_hex[] = "cafebabefacedbaddecaf888";
static const char aad_hex[] = "feedfacedeadbeeffeedfacedeadbeefabaddad2";
static const char plain_hex[] = "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
                                "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39";
static const char cipher_hex[] = "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
                                 "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662";
static const char tag_hex[] = "76fc6ece0f4e1768cddf8853bb2d551b";

static uint32_t put_hex(uint8_t *bytes, const char *hex)
{
    size_t length = strlen(hex) / 2;

    text_unhex(bytes, hex, length);
    return (uint32_t)length;
}

static bool equals_hex(const uint8_t *bytes, const char *hex)
{
    uint8_t expected[INPUT_BYTES];

    return memcmp(bytes, expected, put_hex(expected, hex)) == 0;
}

static void add_cipher_jobs(struct batch *batch)
{
    for (uint32_t input = INPUT_ENCRYPT; input <= INPUT_WRONG_TAG; input++) {
        struct cipher_job *job = &batch->cipher_jobs[input];

        job->input_offset = job->output_offset = input * INPUT_BYTES;
        job->decrypt = input != INPUT_ENCRYPT;
        job->length =
            put_hex(batch->input + job->input_offset, job->decrypt ? cipher_hex : plain_hex);
        job->aad_bytes = (uint16_t)put_hex(job->aad, aad_hex);
        put_hex(job->key, key_hex);
        put_hex(job->nonce, nonce_hex);
        put_hex(job->tag, tag_hex);
    }
    batch->cipher_jobs[INPUT_WRONG_TAG].tag[GCM_TAG_BYTES - 1] ^= 1;
    /* So that a device which writes no verdict fails. */
    batch->cipher_results[INPUT_WRONG_TAG].authentic = 1;
}

static struct hash_job hash_job_for(enum test_input input, size_t length, uint16_t flags)
{
    return (struct hash_job){.offset = input * INPUT_BYTES,
                             .length = (uint32_t)length,
                             .algs =
                                 DIGEST_STRONG & (flags & HASH_MORE ? DIGEST_SERIAL : DIGEST_ALL),
                             .flags = flags};
}

/* The CPU starts the message that the device finishes, so both must agree on a state's form. */
static void add_hash_jobs(struct batch *batch)
{
    struct hash_job *jobs = batch->hash_jobs, *last = &jobs[CASE_LAST_PIECE];
    struct digest_piece first = {
        .data = (const uint8_t *)long_message, .length = FIRST_PIECE_BYTES, .more = true};

    memcpy(batch->input + INPUT_SHORT * INPUT_BYTES, short_message, sizeof(short_message));
    memcpy(batch->input + INPUT_LONG * INPUT_BYTES, long_message, sizeof(long_message));
    jobs[CASE_SHORT] = hash_job_for(INPUT_SHORT, strlen(short_message), 0);
    jobs[CASE_LONG] = hash_job_for(INPUT_LONG, strlen(long_message), 0);
    jobs[CASE_FIRST_PIECE] = hash_job_for(INPUT_LONG, FIRST_PIECE_BYTES, HASH_MORE);
    jobs[CASE_DECRYPTED] = hash_job_for(INPUT_DECRYPT, strlen(plain_hex) / 2, HASH_OUTPUT);

    *last = hash_job_for(INPUT_LONG, strlen(long_message) - FIRST_PIECE_BYTES, 0);
    last->offset += FIRST_PIECE_BYTES;
    last->prior_bytes = FIRST_PIECE_BYTES;
    last->algs &= DIGEST_SERIAL;
    digest_piece_run(last->algs, &first, &last->state);

    jobs[CASE_BLOCK] = hash_job_for(TEST_INPUTS, BLOCK_BYTES, HASH_BLOCK);
    jobs[CASE_BLOCK].position = BLOCK_POSITION;
}

/* Any bytes are a stripe that can be decoded, so the decoder takes the encoder's. */
static void add_parity_jobs(struct batch *batch)
{
    const struct erasure_code code = {STRIPES, DATA_COLUMNS, PARITY_ROWS};
    struct parity_job *jobs = batch->parity_jobs;

    /* A prime period, so that no two shards are alike. */
    for (size_t i = 0; i < DATA_SHARDS * SHARD_BYTES; i++)
        batch->input[DATA_OFFSET + i] = (uint8_t)(i % 251);
    jobs[CASE_FIRST_DATA] = (struct parity_job){
        .kind = PARITY_ENCODE, .code = code, .input_offset = DATA_OFFSET, .count = 1};
    jobs[CASE_OTHER_DATA] = (struct parity_job){.kind = PARITY_ENCODE,
                                                .code = code,
                                                .input_offset = DATA_OFFSET + SHARD_BYTES,
                                                .first = 1,
                                                .count = DATA_SHARDS - 1};
    jobs[CASE_FETCH] = (struct parity_job){
        .kind = PARITY_FETCH, .code = code, .count = erasure_parity_shards(&code)};
    jobs[CASE_DECODE] = (struct parity_job){.kind = PARITY_DECODE,
                                            .code = code,
                                            .input_offset = DATA_OFFSET,
                                            .shards_offset = PARITY_BYTES,
                                            .erasures = {LOST_SHARDS, {3, 0, 2}, {1, 8, 4}}};
}

static bool cipher_is_right(const struct batch *batch)
{
    const struct cipher_result *results = batch->cipher_results;

    return equals_hex(batch->output + INPUT_ENCRYPT * INPUT_BYTES, cipher_hex) &&
           equals_hex(results[INPUT_ENCRYPT].tag, tag_hex) &&
           equals_hex(batch->output + INPUT_DECRYPT * INPUT_BYTES, plain_hex) &&
           results[INPUT_DECRYPT].authentic == 1 && results[INPUT_WRONG_TAG].authentic == 0;
}

static bool hash_is_right(const struct batch *batch, enum digest_alg alg)
{
    const struct digest_descriptor *descriptor = digest_describe(alg);
    const struct digests *results = batch->hash_results;
    const struct digests *state = &batch->hash_jobs[CASE_LAST_PIECE].state;
    struct digests plain, block;

    digests_compute(DIGEST_BIT(alg), batch->input + INPUT_ENCRYPT * INPUT_BYTES,
                    strlen(plain_hex) / 2, &plain);
    digests_compute_block(DIGEST_BIT(alg), batch->input + DATA_OFFSET, BLOCK_BYTES, BLOCK_POSITION,
                          &block);
    if ((DIGEST_BIT(alg) & DIGEST_SERIAL) &&
        (!equals_hex(DIGEST_OF(&results[CASE_LAST_PIECE], alg), descriptor->long_answer) ||
         digests_differ(&results[CASE_FIRST_PIECE], state, DIGEST_BIT(alg))))
        return false;
    return equals_hex(DIGEST_OF(&results[CASE_SHORT], alg), descriptor->short_answer) &&
           equals_hex(DIGEST_OF(&results[CASE_LONG], alg), descriptor->long_answer) &&
           !digests_differ(&results[CASE_BLOCK], &block, DIGEST_BIT(alg)) &&
           !digests_differ(&results[CASE_DECRYPTED], &plain, DIGEST_BIT(alg));
}

/* ISA-L gives the answers. Adding the right parity to itself leaves zeros. */
static bool encoding_is_right(struct batch *batch)
{
    erasure_encode(&batch->parity_jobs[CASE_FETCH].code, 0, DATA_SHARDS, batch->input + DATA_OFFSET,
                   batch->shards);
    return io_is_zero(batch->shards, PARITY_BYTES);
}

static bool decoding_is_right(const struct batch *batch)
{
    const struct parity_job *job = &batch->parity_jobs[CASE_DECODE];
    uint8_t expected[REBUILT_BYTES];

    return erasure_decode(&job->code, &job->erasures, batch->input + DATA_OFFSET, expected) == 0 &&
           memcmp(expected, batch->shards + job->shards_offset, sizeof(expected)) == 0;
}

static int check_answers(struct batch *batch, struct device_error *error)
{
    const char *wrong = cipher_is_right(batch) ? NULL : "AES-256-GCM";

    for (int alg = 0; alg < DIGEST_ALGS && !wrong; alg++)
        if ((DIGEST_STRONG & DIGEST_BIT(alg)) && !hash_is_right(batch, alg))
            wrong = digest_name(alg);
    if (!wrong && !encoding_is_right(batch))
        wrong = "Reed-Solomon encoding";
    if (!wrong && !decoding_is_right(batch))
        wrong = "Reed-Solomon decoding";
    if (!wrong)
        return 0;
    device_error_set(error, "self test: wrong answer for %s", wrong);
    return -EIO;
}

int device_self_test(struct device *device, struct device_error *error)
{
    const struct batch_size size = {
        .input_bytes = DATA_OFFSET + BLOCK_BYTES,
        .output_bytes = (INPUT_WRONG_TAG + 1) * INPUT_BYTES,
        .hash_jobs = HASH_CASES,
        .cipher_jobs = INPUT_WRONG_TAG + 1,
        .parity_jobs = PARITY_CASES,
        .shard_bytes = PARITY_BYTES + REBUILT_BYTES,
    };
    struct device_stream *stream = NULL;
    struct batch batch;

    int result = batch_init(&batch, &size);
    if (result) {
        device_error_set(error, "self test: %s", strerror(-result));
        return -EIO;
    }
    batch.used = size;
    batch.fetch_output = true;
    add_cipher_jobs(&batch);
    add_hash_jobs(&batch);
    add_parity_jobs(&batch);

    result = device_accumulators_open(device, PARITY_BYTES, &batch.accumulators, error);
    if (!result)
        result = device_stream_open(device, &batch, &stream, error);
    if (!result)
        result = device_stream_run(stream, error);
    if (!result)
        result = check_answers(&batch, error);
    device_stream_close(stream);
    device_accumulators_close(batch.accumulators);
    batch_destroy(&batch);
    return result;
}
