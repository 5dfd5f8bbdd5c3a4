/*
 * The kernels with their data on the card, and one stream's round trip beside one CPU core. Every
 * figure is a median on random data, and is printed only if the results equal OpenSSL's.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "bench/card.h"
#include "bench/measure.h"
#include "kernels/cuda/call.h"

#define BLOCK_BYTES (64 * KIB)
#define CIPHER_PAYLOAD_BYTES (4 * KIB)
#define PAGE_DATA_BYTES 4048
#define PAGE_AAD_BYTES 28

/* The card's data repeats after this many blocks; a prime, so that swapped results show. */
#define PATTERN_BLOCKS 1021
#define PATTERN_BYTES (PATTERN_BLOCKS * BLOCK_BYTES)
#define MIN_CARD_BYTES (4096 * MIB)
#define MULTIPROCESSOR_THREADS 512

#define STREAM_RUNS 31
#define CPU_RUNS 9

/* The two have the same work; the first is for the GPU. */
struct batch_pair {
    struct batch gpu, cpu;
};

static void plan_hashing(struct batch_pair *pair, size_t bytes, unsigned algs)
{
    struct batch *batch = &pair->gpu;

    batch_reset(batch);
    batch->used.input_bytes = bytes;
    for (size_t at = 0; at < bytes; at += BLOCK_BYTES)
        batch->hash_jobs[batch->used.hash_jobs++] = (struct hash_job){
            .offset = at, .length = min_u64(BLOCK_BYTES, bytes - at), .algs = algs};
    batch_copy_work(&pair->cpu, batch);
}

/* Pages of one file, and so with one key. Returns the bytes of plaintext. */
static size_t plan_encrypting(struct batch_pair *pair, size_t bytes)
{
    struct batch *batch = &pair->gpu;
    struct cipher_job job = {.length = PAGE_DATA_BYTES, .aad_bytes = PAGE_AAD_BYTES};

    batch_reset(batch);
    batch->used.input_bytes = batch->used.output_bytes = bytes;
    batch->fetch_output = true;
    fill_random(job.key, sizeof(job.key));
    for (size_t at = 0; at < bytes; at += CIPHER_PAYLOAD_BYTES) {
        job.input_offset = job.output_offset = at;
        fill_random(job.nonce, sizeof(job.nonce));
        batch->cipher_jobs[batch->used.cipher_jobs++] = job;
    }
    batch_copy_work(&pair->cpu, batch);
    return batch->used.cipher_jobs * PAGE_DATA_BYTES;
}

static void run_cpu(struct batch *batch)
{
    require(batch_run_cpu(batch) == 0, "OpenSSL failed");
}

static void compare_results(const struct batch_pair *pair)
{
    const struct batch *gpu = &pair->gpu, *cpu = &pair->cpu;

    for (size_t i = 0; i < gpu->used.hash_jobs; i++)
        require(
            !digests_differ(&gpu->hash_results[i], &cpu->hash_results[i], gpu->hash_jobs[i].algs),
            "wrong digest");
    for (size_t i = 0; i < gpu->used.cipher_jobs; i++) {
        size_t at = gpu->cipher_jobs[i].output_offset;

        require(memcmp(gpu->output + at, cpu->output + at, PAGE_DATA_BYTES) == 0,
                "wrong ciphertext");
        require(memcmp(gpu->cipher_results[i].tag, cpu->cipher_results[i].tag, GCM_TAG_BYTES) == 0,
                "wrong tag");
    }
}

static int queue_hash(const void *work, struct device_error *cause)
{
    return cuda_launch_hash(*(const struct hash_work *)work, NULL, cause);
}

static int queue_cipher(const void *work, struct device_error *cause)
{
    return cuda_launch_cipher(*(const struct cipher_work *)work, NULL, cause);
}

/* Gives every multiprocessor the same number of messages. */
static size_t blocks_to_fill_card(void)
{
    int multiprocessors = 0;

    check(CUDA_CALL(&error, cudaDeviceGetAttribute, &multiprocessors,
                    cudaDevAttrMultiProcessorCount, 0));
    return round_up(MIN_CARD_BYTES / BLOCK_BYTES,
                    (uint64_t)multiprocessors * MULTIPROCESSOR_THREADS);
}

static void hash_on_card(struct batch_pair *pair)
{
    size_t count = blocks_to_fill_card(), bytes = count * BLOCK_BYTES;
    struct hash_job *jobs = calloc(count, sizeof(*jobs));
    struct digests *results = calloc(count, sizeof(*results));
    struct hash_job *card_jobs = card_alloc(count * sizeof(*jobs));
    struct digests *card_results = card_alloc(count * sizeof(*results));
    uint8_t *card = card_alloc(bytes);

    require(jobs && results, "out of memory");
    plan_hashing(pair, PATTERN_BYTES, DIGEST_STRONG);
    run_cpu(&pair->cpu);
    copy(card, pair->gpu.input, PATTERN_BYTES);
    for (size_t at = PATTERN_BYTES; at < bytes; at += PATTERN_BYTES)
        copy(card + at, card, min_u64(PATTERN_BYTES, bytes - at));
    for (size_t i = 0; i < count; i++)
        jobs[i] = (struct hash_job){
            .offset = i * BLOCK_BYTES, .length = BLOCK_BYTES, .algs = DIGEST_STRONG};
    copy(card_jobs, jobs, count * sizeof(*jobs));

    for (int alg = 0; alg < DIGEST_ALGS; alg++) {
        struct hash_work work = {card, NULL, card_jobs, card_results, count, DIGEST_BIT(alg)};
        char what[64];
        double seconds;

        if (!(work.algs & DIGEST_STRONG))
            continue;
        check(bench_gpu_seconds(queue_hash, &work, &seconds, &error));
        copy(results, card_results, count * sizeof(*results));
        for (size_t i = 0; i < count; i++)
            require(!digests_differ(&results[i], &pair->cpu.hash_results[i % PATTERN_BLOCKS],
                                    work.algs),
                    "wrong digest");
        snprintf(what, sizeof(what), "%s, %zu blocks of 64 KiB on the card", digest_name(alg),
                 count);
        print_rate(what, (double)bytes / seconds / 1e9);
    }
    check(CUDA_CALL(&error, cudaFree, card));
    check(CUDA_CALL(&error, cudaFree, card_jobs));
    check(CUDA_CALL(&error, cudaFree, card_results));
    free(jobs);
    free(results);
}

/* Jobs hold keys, so here too they stay in host memory. */
static void encrypt_on_card(struct batch_pair *pair)
{
    struct batch *batch = &pair->gpu;
    size_t plain_bytes = plan_encrypting(pair, PATTERN_BYTES);
    uint8_t *card = card_alloc(2 * PATTERN_BYTES);
    struct cipher_work work = {card, card + PATTERN_BYTES, mapped(batch->cipher_jobs),
                               mapped(batch->cipher_results), batch->used.cipher_jobs};
    double seconds;

    copy(card, batch->input, PATTERN_BYTES);
    check(bench_gpu_seconds(queue_cipher, &work, &seconds, &error));
    copy(batch->output, work.output, PATTERN_BYTES);
    run_cpu(&pair->cpu);
    compare_results(pair);
    print_rate("AES-256-GCM, 4 KiB pages on the card", (double)plain_bytes / seconds / 1e9);
    check(CUDA_CALL(&error, cudaFree, card));
}

static double process_cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

struct run_cost {
    double wall_us;
    double cpu_us; /* of the whole process, so with the driver's threads */
};

/* Without a stream, the batch runs on the CPU. */
static struct run_cost time_runs(struct device_stream *stream, struct batch *batch)
{
    double wall_us[STREAM_RUNS], cpu_us[STREAM_RUNS];
    size_t runs = stream ? STREAM_RUNS : CPU_RUNS;

    for (size_t i = 0; i < runs; i++) {
        double start_cpu_us = process_cpu_us();
        uint64_t start_ns = clock_now_ns();

        if (stream)
            check(device_stream_run(stream, &error));
        else
            run_cpu(batch);
        wall_us[i] = (double)(clock_now_ns() - start_ns) / 1e3;
        cpu_us[i] = process_cpu_us() - start_cpu_us;
    }
    return (struct run_cost){bench_median(wall_us, runs), bench_median(cpu_us, runs)};
}

/* With no algs, the batches encrypt. */
static void crossover(struct device_stream *stream, struct batch_pair *pair, const char *title,
                      unsigned algs)
{
    printf("\n%-16s %27s   %27s\n", title, "one stream, there and back", "OpenSSL on one core");
    printf("%16s %9s %8s %8s   %9s %8s %8s\n", "batch KiB", "wall us", "CPU us", "GB/s", "wall us",
           "CPU us", "GB/s");
    for (size_t bytes = 16 * KIB; bytes <= 4 * MIB; bytes *= 2) {
        size_t useful_bytes = bytes;

        if (algs)
            plan_hashing(pair, bytes, algs);
        else
            useful_bytes = plan_encrypting(pair, bytes);
        memset(pair->gpu.hash_results, 0, pair->gpu.used.hash_jobs * sizeof(struct digests));

        struct run_cost gpu = time_runs(stream, &pair->gpu), cpu = time_runs(NULL, &pair->cpu);
        double kilobytes = (double)useful_bytes / 1e3;
        compare_results(pair);
        printf("%16zu %9.0f %8.0f %8.2f   %9.0f %8.0f %8.2f\n", (size_t)(bytes / KIB), gpu.wall_us,
               gpu.cpu_us, kilobytes / gpu.wall_us, cpu.wall_us, cpu.cpu_us,
               kilobytes / cpu.wall_us);
    }
}

int main(void)
{
    const struct batch_size capacity = {
        .input_bytes = PATTERN_BYTES,
        .output_bytes = PATTERN_BYTES,
        .hash_jobs = PATTERN_BLOCKS,
        .cipher_jobs = PATTERN_BYTES / CIPHER_PAYLOAD_BYTES,
    };
    struct device *device;
    struct device_stream *stream;
    struct batch_pair pair;
    double gb_per_s;

    uint64_t start_ns = clock_now_ns();
    check(device_open(&device, &error));
    check(device_self_test(device, &error));
    printf("%s: started and self-tested in %.2f s\n\n", device_name(device),
           (double)(clock_now_ns() - start_ns) / 1e9);

    require(!batch_init(&pair.gpu, &capacity) && !batch_init(&pair.cpu, &capacity),
            "out of memory");
    fill_random(pair.gpu.input, PATTERN_BYTES);
    check(device_stream_open(device, &pair.gpu, &stream, &error));

    check(bench_pinned_copy(&gb_per_s, &error));
    print_rate("plain pinned copy to the card", gb_per_s);
    hash_on_card(&pair);
    encrypt_on_card(&pair);
    crossover(stream, &pair, "sha1", DIGEST_BIT(DIGEST_SHA1));
    crossover(stream, &pair, "sha1 and md5", DIGEST_BIT(DIGEST_SHA1) | DIGEST_BIT(DIGEST_MD5));
    crossover(stream, &pair, "AES-256-GCM", 0);

    device_stream_close(stream);
    batch_destroy(&pair.gpu);
    batch_destroy(&pair.cpu);
    device_close(device);
    return EXIT_SUCCESS;
}
