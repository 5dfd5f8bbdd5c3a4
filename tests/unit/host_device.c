/* device.h over the kernels' routines compiled as C, for one GPU thread after another. */
#include "kernels/device.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"
#include "kernels/cuda/cipher_thread.h"
#include "kernels/cuda/decode_thread.h"
#include "kernels/cuda/encode_thread.h"
#include "kernels/cuda/entry.h"
#include "kernels/cuda/hash_thread.h"
#include "kernels/device_error.h"

struct device {
    struct aes_table table;
    struct gf_table gf_table;
};

struct device_stream {
    const struct device *device;
    struct batch *batch;
};

int device_open(struct device **device, struct device_error *error)
{
    *device = malloc(sizeof(**device));
    if (!*device) {
        device_error_set(error, "out of memory");
        return -ENODEV;
    }
    for (uint32_t byte = 0; byte < AES_TABLE_ENTRIES; byte++)
        aes_table_set(&(*device)->table, byte);
    for (uint32_t byte = 0; byte < GF_ELEMENTS; byte++)
        gf_table_set(&(*device)->gf_table, byte);
    return 0;
}

void device_close(struct device *device)
{
    free(device);
}

const char *device_name(const struct device *device)
{
    (void)device;
    return "the kernels, compiled as C";
}

int device_accumulators_open(struct device *device, size_t bytes,
                             struct device_accumulators **accumulators, struct device_error *error)
{
    (void)device;
    *accumulators = calloc(1, bytes);
    if (!*accumulators) {
        device_error_set(error, "out of memory");
        return -EIO;
    }
    return 0;
}

void device_accumulators_close(struct device_accumulators *accumulators)
{
    free(accumulators);
}

int device_stream_open(struct device *device, struct batch *batch, struct device_stream **stream,
                       struct device_error *error)
{
    *stream = malloc(sizeof(**stream));
    if (!*stream) {
        device_error_set(error, "out of memory");
        return -EIO;
    }
    **stream = (struct device_stream){device, batch};
    return 0;
}

static void run_warp(const struct cipher_work *work, const struct aes_table *table, uint32_t index)
{
    const struct cipher_job *job = &work->jobs[index];
    struct quad tag = {{0}};

    for (uint32_t thread = 0; thread < WARP_THREADS; thread++)
        tag = quad_xor(tag, cipher_thread(work, job, table, thread));
    for (uint32_t thread = 0; thread < CIPHER_RESULT_WORDS; thread++)
        store_le((uint8_t *)&work->results[index] + sizeof(uint32_t) * thread,
                 cipher_result_word(job, tag, thread), sizeof(uint32_t));
}

/* The end of a loop over the threads stands for a barrier. */
static void run_decoder(const struct parity_work *work, const struct parity_job *job,
                        const struct gf_table *table)
{
    struct decode_matrix matrix;

    for (uint32_t thread = 0; thread < PARITY_BLOCK_THREADS; thread++)
        decode_set_up(job, table, &matrix, thread);
    for (uint32_t pivot = 0; pivot < decode_unknowns(job); pivot++)
        for (uint32_t thread = 0; thread < PARITY_BLOCK_THREADS; thread++)
            decode_eliminate(job, table, &matrix, pivot, thread);
    for (uint32_t thread = 0; thread < PARITY_BLOCK_THREADS; thread++)
        decode_back_substitute(job, table, &matrix, thread);
    for (uint32_t thread = 0; thread < PARITY_BLOCK_THREADS; thread++)
        decode_rebuild(work, job, table, &matrix, thread);
}

static void run_parity(const struct batch *batch, const struct gf_table *table)
{
    const struct parity_job *jobs = batch->parity_jobs, *end = jobs + batch->used.parity_jobs;
    struct parity_work work = {.input = batch->input,
                               .accumulators = (uint8_t *)batch->accumulators,
                               .shards = batch->shards};

    parity_work_plan(&work, jobs, batch->used.parity_jobs);
    for (const struct parity_job *job = jobs; job < end; job++)
        for (uint32_t block = 0; block < work.job_blocks[PARITY_ENCODE]; block++)
            for (uint32_t thread = 0; thread < PARITY_BLOCK_THREADS; thread++)
                encode_thread(&work, job, table, block, thread);
    for (const struct parity_job *job = jobs; job < end; job++)
        for (uint32_t block = 0; block < work.job_blocks[PARITY_FETCH]; block++)
            for (uint32_t thread = 0; thread < PARITY_BLOCK_THREADS; thread++)
                fetch_thread(&work, job, block, thread);
    for (const struct parity_job *job = jobs; job < end; job++)
        for (uint32_t block = 0; block < work.job_blocks[PARITY_DECODE]; block++)
            run_decoder(&work, job, table);
}

/* All blocks of a row would fill their shared memory alike, so one serves. */
static void run_hash_row(const struct hash_work *work, unsigned alg_bit)
{
    union hash_shared shared;

    for (uint32_t thread = 0; thread < HASH_BLOCK_THREADS; thread++)
        hash_prepare(&shared, alg_bit, thread);
    for (uint32_t index = 0; index < round_up(work->job_count, HASH_BLOCK_THREADS); index++)
        hash_thread(&(struct hash_place){work, index, &shared}, DIGEST_STRONG, alg_bit);
}

int device_stream_run(struct device_stream *stream, struct device_error *error)
{
    const struct batch *batch = stream->batch;
    struct cipher_work cipher = {batch->input, batch->output, batch->cipher_jobs,
                                 batch->cipher_results, batch->used.cipher_jobs};
    struct hash_work hash = {batch->input,        batch->output,         batch->hash_jobs,
                             batch->hash_results, batch->used.hash_jobs, batch_hash_algs(batch)};

    if (device_check_algs(hash.algs, error) || device_check_erasures(batch, error))
        return -EIO;
    for (uint32_t index = 0; index < cipher.job_count; index++)
        run_warp(&cipher, &stream->device->table, index);
    for (int row = 0; row < __builtin_popcount(hash.algs); row++)
        run_hash_row(&hash, hash_row_alg(&hash, row));
    run_parity(batch, &stream->device->gf_table);
    return 0;
}

void device_stream_close(struct device_stream *stream)
{
    free(stream);
}
