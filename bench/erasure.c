/*
 * The parity kernels with their data on the card, beside ISA-L on one core with the same jobs.
 * Every figure is a median on random data, counts the bytes of input, and is printed only if the
 * results are equal. The jobs are in pinned memory, as a batch's are.
 */
#include "base/clock.h"
#include "base/util.h"
#include "bench/card.h"
#include "bench/measure.h"

/* Many times the card's cache. */
#define INPUT_BYTES (1024 * MIB)
#define RESULT_BYTES (128 * MIB)
#define MAX_JOBS 2048
#define CPU_RUNS 3

struct load {
    const char *name;
    enum parity_job_kind kind;
    struct erasure_code code;
    uint32_t jobs;
    uint32_t job_shards; /* of input */
};

/* The large loads fill the card. The others are what one batch holds. */
static const struct load loads[] = {
    {"encoder, large, 128+7", PARITY_ENCODE, {512, 128, 7}, 4, 512 * 128},
    {"encoder, 128+3", PARITY_ENCODE, {512, 128, 3}, 4, 512 * 128},
    {"encoder, 128+13", PARITY_ENCODE, {512, 128, 13}, 4, 512 * 128},
    {"encoder, 6 chunks of big files", PARITY_ENCODE, {512, 128, 7}, 6, 256},
    {"encoder, 6 files of 1 MiB", PARITY_ENCODE, {2, 128, 7}, 6, 256},
    {"encoder, 6 files of 1 MiB at 50%", PARITY_ENCODE, {2, 128, 64}, 6, 256},
    {"encoder, 256 files of 24 KiB", PARITY_ENCODE, {1, 6, 1}, 256, 6},
    {"decoder, large, 7 lost of 128", PARITY_DECODE, {1, 128, 7}, MAX_JOBS, 128},
    {"decoder, one stripe, 1 lost of 128", PARITY_DECODE, {1, 128, 1}, 1, 128},
    {"decoder, one stripe, 128 lost of 128", PARITY_DECODE, {1, 128, 128}, 1, 128},
};

/* On the card, the results are the accumulators or the rebuilt shards. */
struct buffers {
    uint8_t *input, *expected, *results;
    uint8_t *card_input, *card_results;
    struct parity_job *jobs;
};

/* Each job has results of its own, and loses as many shards as it can. Returns their bytes. */
static size_t plan(const struct load *load, struct parity_job *jobs)
{
    size_t job_bytes = (size_t)erasure_parity_shards(&load->code) * SHARD_BYTES;

    require(load->jobs * job_bytes <= RESULT_BYTES, "the load is too large");
    for (uint32_t i = 0; i < load->jobs; i++) {
        jobs[i] = (struct parity_job){.kind = load->kind,
                                      .code = load->code,
                                      .count = load->job_shards,
                                      .input_offset = i * load->job_shards * SHARD_BYTES,
                                      .accumulator_offset = i * job_bytes,
                                      .shards_offset = i * job_bytes,
                                      .erasures.count = load->code.parity_rows};
        for (uint32_t row = 0; row < load->code.parity_rows; row++) {
            jobs[i].erasures.rows[row] = row;
            jobs[i].erasures.columns[row] = (i + 5 * row) % load->code.data_columns;
        }
    }
    return load->jobs * job_bytes;
}

static double cpu_seconds(const struct load *load, struct buffers *buffers, size_t result_bytes)
{
    double seconds[CPU_RUNS];

    for (size_t run = 0; run < CPU_RUNS; run++) {
        memset(buffers->expected, 0, result_bytes);

        uint64_t start_ns = clock_now_ns();
        for (const struct parity_job *job = buffers->jobs; job < buffers->jobs + load->jobs;
             job++) {
            const uint8_t *input = buffers->input + job->input_offset;
            uint8_t *result = buffers->expected + job->shards_offset;

            if (job->kind == PARITY_ENCODE)
                erasure_encode(&job->code, job->first, job->count, input, result);
            else
                require(!erasure_decode(&job->code, &job->erasures, input, result), "ISA-L failed");
        }
        seconds[run] = (double)(clock_now_ns() - start_ns) / 1e9;
    }
    return bench_median(seconds, CPU_RUNS);
}

static int queue_parity(const void *work, struct device_error *cause)
{
    return cuda_launch_parity(*(const struct parity_work *)work, NULL, cause);
}

static void report(const struct load *load, const char *where, double seconds)
{
    double bytes = (double)load->jobs * load->job_shards * SHARD_BYTES;

    printf("%-38s %-18s %9.0f us %8.2f GB/s\n", load->name, where, seconds * 1e6,
           bytes / seconds / 1e9);
}

static void measure(const struct load *load, struct buffers *buffers)
{
    size_t result_bytes = plan(load, buffers->jobs);
    struct parity_work work = {.input = buffers->card_input,
                               .accumulators = buffers->card_results,
                               .shards = buffers->card_results,
                               .jobs = mapped(buffers->jobs)};
    double on_cpu = cpu_seconds(load, buffers, result_bytes), on_gpu;

    parity_work_plan(&work, buffers->jobs, load->jobs);
    check(bench_gpu_seconds(queue_parity, &work, &on_gpu, &error));
    check(CUDA_CALL(&error, cudaMemset, buffers->card_results, 0, result_bytes));
    check(queue_parity(&work, &error));
    copy(buffers->results, buffers->card_results, result_bytes);
    require(memcmp(buffers->results, buffers->expected, result_bytes) == 0, "wrong shards");
    report(load, "GPU", on_gpu);
    report(load, "ISA-L on one core", on_cpu);
}

int main(void)
{
    struct buffers buffers = {.input = malloc(INPUT_BYTES),
                              .expected = malloc(RESULT_BYTES),
                              .results = malloc(RESULT_BYTES)};
    struct device *device;

    require(buffers.input && buffers.expected && buffers.results, "out of memory");
    check(device_open(&device, &error));
    printf("%s\n\n", device_name(device));
    check(CUDA_CALL(&error, cudaHostAlloc, (void **)&buffers.jobs, MAX_JOBS * sizeof(*buffers.jobs),
                    cudaHostAllocMapped));
    buffers.card_input = card_alloc(INPUT_BYTES);
    buffers.card_results = card_alloc(RESULT_BYTES);
    fill_random(buffers.input, INPUT_BYTES);
    copy(buffers.card_input, buffers.input, INPUT_BYTES);

    for (size_t i = 0; i < ARRAY_LENGTH(loads); i++)
        measure(&loads[i], &buffers);

    check(CUDA_CALL(&error, cudaFree, buffers.card_input));
    check(CUDA_CALL(&error, cudaFree, buffers.card_results));
    check(CUDA_CALL(&error, cudaFreeHost, buffers.jobs));
    device_close(device);
    free(buffers.input);
    free(buffers.expected);
    free(buffers.results);
    return EXIT_SUCCESS;
}
