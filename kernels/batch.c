#include "kernels/batch.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "kernels/digest_piece.h"

#define HUGE_PAGE_BYTES (2 * MIB)

_Static_assert(sizeof(struct cipher_job) % BATCH_ALIGN == 0, "the GPU reads jobs in wide loads");

/* Huge pages are pinned many times faster than small ones, but only at an aligned address. */
static uint8_t *map_aligned(size_t bytes)
{
    uint8_t *start = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return NULL;

    size_t lead_bytes = round_up((uintptr_t)start, HUGE_PAGE_BYTES) - (uintptr_t)start;
    if (lead_bytes)
        munmap(start, lead_bytes);
    munmap(start + lead_bytes + bytes, HUGE_PAGE_BYTES - lead_bytes);
    return start + lead_bytes;
}

static int protect_keys(void *keys, size_t bytes)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;

    if (madvise(keys, bytes, MADV_DONTDUMP) < 0)
        return io_error();
    /* Containers often allow only 64 KiB, which is no reason to deny people their files. */
    if (mlock2(keys, bytes, MLOCK_ONFAULT) < 0 && mlock(keys, bytes) < 0 &&
        !atomic_flag_test_and_set(&warned))
        log_warning("cannot lock keys in memory, so they may reach swap; raise `ulimit -l`");
    return 0;
}

/* Gives the next array whole pages, and returns its offset. */
static size_t reserve(size_t *total_bytes, size_t bytes)
{
    size_t offset = *total_bytes;

    *total_bytes += round_up(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
    return offset;
}

int batch_init(struct batch *batch, const struct batch_size *capacity)
{
    size_t bytes = 0;
    size_t input = reserve(&bytes, capacity->input_bytes);
    size_t output = reserve(&bytes, capacity->output_bytes);
    size_t hash_jobs = reserve(&bytes, capacity->hash_jobs * sizeof(struct hash_job));
    size_t hash_results = reserve(&bytes, capacity->hash_jobs * sizeof(struct digests));
    size_t parity_jobs = reserve(&bytes, capacity->parity_jobs * sizeof(struct parity_job));
    size_t shards = reserve(&bytes, capacity->shard_bytes);
    size_t cipher_jobs = reserve(&bytes, capacity->cipher_jobs * sizeof(struct cipher_job));
    size_t cipher_results = reserve(&bytes, capacity->cipher_jobs * sizeof(struct cipher_result));

    *batch = (struct batch){0};
    if (!bytes)
        return -EINVAL;

    uint8_t *memory = map_aligned(bytes);
    if (!memory)
        return io_error();
    *batch = (struct batch){
        .capacity = *capacity,
        .input = memory + input,
        .output = memory + output,
        .hash_jobs = (struct hash_job *)(memory + hash_jobs),
        .hash_results = (struct digests *)(memory + hash_results),
        .cipher_jobs = (struct cipher_job *)(memory + cipher_jobs),
        .cipher_results = (struct cipher_result *)(memory + cipher_results),
        .parity_jobs = (struct parity_job *)(memory + parity_jobs),
        .shards = memory + shards,
        .memory = memory,
        .memory_bytes = bytes,
    };
    /* Only a hint, which a kernel without huge pages refuses. */
    madvise(memory, round_down(hash_jobs, HUGE_PAGE_BYTES), MADV_HUGEPAGE);

    int error =
        capacity->cipher_jobs ? protect_keys(batch->cipher_jobs, cipher_results - cipher_jobs) : 0;
    if (error)
        batch_destroy(batch);
    return error;
}

void batch_reset(struct batch *batch)
{
    if (batch->used.cipher_jobs)
        explicit_bzero(batch->cipher_jobs, batch->used.cipher_jobs * sizeof(struct cipher_job));
    batch->used = (struct batch_size){0};
    batch->fetch_output = false;
}

void batch_stream_in(struct batch *batch, size_t offset, const void *data, size_t length)
{
    const uint8_t *from = data;
    uint8_t *to = batch->input + offset;
    size_t done = 0;

#ifdef __SSE2__
#pragma GCC unroll 4
    for (; done < length - length % sizeof(__m128i); done += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + done), _mm_loadu_si128((const __m128i *)(from + done)));
    _mm_sfence();
#endif
    memcpy(to + done, from + done, length - done);
}

void batch_copy_work(struct batch *to, const struct batch *from)
{
    to->used = from->used;
    to->fetch_output = from->fetch_output;
    memcpy(to->input, from->input, from->used.input_bytes);
    memcpy(to->hash_jobs, from->hash_jobs, from->used.hash_jobs * sizeof(struct hash_job));
    memcpy(to->cipher_jobs, from->cipher_jobs, from->used.cipher_jobs * sizeof(struct cipher_job));
    memcpy(to->parity_jobs, from->parity_jobs, from->used.parity_jobs * sizeof(struct parity_job));
}

void batch_destroy(struct batch *batch)
{
    batch_reset(batch);
    if (batch->memory)
        munmap(batch->memory, batch->memory_bytes);
    *batch = (struct batch){0};
}

static int run_cipher_job(struct batch *batch, size_t index, struct gcm *gcm)
{
    const struct cipher_job *job = &batch->cipher_jobs[index];
    struct cipher_result *result = &batch->cipher_results[index];
    struct gcm_message message = {
        .nonce = job->nonce,
        .aad = job->aad,
        .aad_bytes = job->aad_bytes,
        .in = batch->input + job->input_offset,
        .out = batch->output + job->output_offset,
        .length = job->length,
    };

    if (!job->decrypt)
        return gcm_encrypt(gcm, &message, result->tag);

    int error = gcm_decrypt(gcm, &message, job->tag);
    result->authentic = !error;
    return error == -EBADMSG ? 0 : error;
}

static int run_cipher_jobs(struct batch *batch)
{
    const struct cipher_job *jobs = batch->cipher_jobs;
    struct gcm *gcm = NULL;
    int error = 0;

    for (size_t i = 0; i < batch->used.cipher_jobs && !error; i++) {
        if (!i || CRYPTO_memcmp(jobs[i].key, jobs[i - 1].key, GCM_KEY_BYTES) != 0) {
            gcm_free(gcm);
            gcm = gcm_new(jobs[i].key);
        }
        error = gcm ? run_cipher_job(batch, i, gcm) : -EIO;
    }
    gcm_free(gcm);
    return error;
}

static void run_hash_job(struct batch *batch, size_t index)
{
    const struct hash_job *job = &batch->hash_jobs[index];
    struct digest_piece piece = {
        .data = (job->flags & HASH_OUTPUT ? batch->output : batch->input) + job->offset,
        .length = job->length,
        .prior_bytes = job->prior_bytes,
        .state = &job->state,
        .more = job->flags & HASH_MORE,
        .is_block = job->flags & HASH_BLOCK,
        .position = job->position,
    };

    if (job->flags & HASH_REPEAT)
        digests_copy(&batch->hash_results[index], &batch->hash_results[index - 1], job->algs);
    else
        digest_piece_run(job->algs, &piece, &batch->hash_results[index]);
}

unsigned batch_hash_algs(const struct batch *batch)
{
    unsigned algs = 0;

    for (size_t i = 0; i < batch->used.hash_jobs; i++)
        algs |= batch->hash_jobs[i].algs;
    return algs;
}

bool batch_uses_accumulators(const struct batch *batch)
{
    for (size_t i = 0; i < batch->used.parity_jobs; i++)
        if (batch->parity_jobs[i].kind == PARITY_ENCODE ||
            batch->parity_jobs[i].kind == PARITY_FETCH)
            return true;
    return false;
}

int batch_run_cpu(struct batch *batch)
{
    int error = batch_hash_algs(batch) & ~DIGEST_STRONG ? -EINVAL : run_cipher_jobs(batch);

    for (size_t i = 0; i < batch->used.hash_jobs && !error; i++)
        run_hash_job(batch, i);
    for (size_t i = 0; i < batch->used.parity_jobs && !error; i++) {
        const struct parity_job *job = &batch->parity_jobs[i];

        if (job->kind == PARITY_DECODE)
            error = erasure_decode(&job->code, &job->erasures, batch->input + job->input_offset,
                                   batch->shards + job->shards_offset);
    }
    return error;
}
