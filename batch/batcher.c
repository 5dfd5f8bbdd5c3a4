#include "batch/batcher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "batch/ring.h"

#define LINGER_NS (2 * MILLISECOND_NS)

/* A batch that waits for a disk may as well fill up, but a read that hangs must not trap others. */
#define READ_LINGER_NS (20 * MILLISECOND_NS)

/*
 * A fast card frees a batch within this time, if its thread finds a core. A slow one does not, and
 * then the CPU adds what it can.
 */
#define FULL_RING_WAIT_NS (MILLISECOND_NS / 2)

/* A byte of parity sums about 128 of data, each several times cheaper than a byte of SHA-1. */
#define PARITY_CPU_COST 16

/* Fewer files than this say too little about those that wait. */
#define SAMPLE_FILES 32

/* On the GPU. A command encodes many files at once; a mount holds its share for much longer. */
#define COMMAND_ACCUMULATOR_BYTES (1024 * MIB)
#define MOUNT_ACCUMULATOR_BYTES (320 * MIB)

/* A batcher whose GPU hung stays allocated, since the thread may yet come back to it. */
static struct batcher *volatile abandoned;

static const char *const backend_names[BACKENDS] = {"auto", "cuda", "cpu", "xxhash"};

const char *backend_name(enum backend backend)
{
    return backend_names[backend];
}

int backend_by_name(const char *name)
{
    for (int backend = 0; backend < BACKENDS; backend++)
        if (strcmp(name, backend_names[backend]) == 0)
            return backend;
    return -EINVAL;
}

static void *timer_thread(void *context)
{
    struct batcher *batcher = context;

    pthread_mutex_lock(&batcher->lock);
    while (!batcher->closing) {
        uint64_t now = clock_now_ns();
        struct slot *filling = batcher->filling;

        if (filling &&
            now >= filling->since_ns + (filling->unsubmitted ? READ_LINGER_NS : LINGER_NS))
            slot_flush(filling);
        for (struct list *link = batcher->busy.next, *next; link != &batcher->busy; link = next) {
            next = link->next;
            slot_check_timeout(CONTAINER_OF(link, struct slot, link), now);
        }
        if (batcher->busy_count)
            clock_wait_until(&batcher->timer_wake, &batcher->lock, now + LINGER_NS);
        else
            pthread_cond_wait(&batcher->timer_wake, &batcher->lock);
    }
    pthread_mutex_unlock(&batcher->lock);
    return NULL;
}

int batcher_open(struct batcher **out, const struct batcher_options *options)
{
    bool required = options->backend == BACKEND_CUDA;
    struct batcher *batcher = calloc(1, sizeof(*batcher));

    if (batcher) {
        batcher->options = *options;
        batcher->capacity = (struct batch_size){
            .input_bytes = SLOT_RESERVATIONS * RESERVE_MAX_BYTES,
            .output_bytes = options->ciphers ? SLOT_RESERVATIONS * RESERVE_MAX_BYTES : 0,
            .hash_jobs = SLOT_RESERVATIONS * RESERVE_MAX_JOBS,
            .cipher_jobs = options->ciphers ? SLOT_RESERVATIONS * RESERVE_MAX_JOBS : 0,
            .parity_jobs = SLOT_PARITY_JOBS,
            .shard_bytes = (size_t)RESERVE_MAX_SHARDS * SHARD_BYTES,
        };
        batcher->cores = (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
        /* What is read into the ring takes as much of the cache as the ring does. */
        batcher->cold =
            sysconf(_SC_LEVEL3_CACHE_SIZE) < (long)(batcher->capacity.input_bytes * RING_SLOTS * 2);
        pthread_mutex_init(&batcher->lock, NULL);
        pthread_cond_init(&batcher->room, NULL);
        pthread_cond_init(&batcher->timer_wake, NULL);
        list_init(&batcher->idle);
        list_init(&batcher->busy);
        list_init(&batcher->hung);
        arena_init(&batcher->accumulators,
                   options->deferred ? COMMAND_ACCUMULATOR_BYTES : MOUNT_ACCUMULATOR_BYTES);
        batcher->gpu = gpu_new(required);
    }
    if (!batcher || !batcher->gpu || pthread_create(&batcher->timer, NULL, timer_thread, batcher)) {
        log_errno(-ENOMEM, "cannot start the batcher");
        free(batcher ? batcher->gpu : NULL);
        free(batcher);
        return -ENOMEM;
    }
    if (required)
        gpu_start(batcher->gpu);
    else if (options->backend == BACKEND_AUTO && !options->deferred)
        gpu_stand_by(batcher->gpu);
    if (required && !gpu_await(batcher->gpu)) {
        log_error("the cuda back end needs a working GPU: %s", batcher->gpu->error.text);
        batcher_close(batcher);
        return -ENODEV;
    }
    *out = batcher;
    return 0;
}

void batcher_close(struct batcher *batcher)
{
    if (!batcher)
        return;
    pthread_mutex_lock(&batcher->lock);
    while (batcher->busy_count)
        pthread_cond_wait(&batcher->room, &batcher->lock);
    batcher->closing = true;
    pthread_cond_signal(&batcher->timer_wake);
    list_for_each (link, &batcher->idle)
        pthread_cond_signal(&CONTAINER_OF(link, struct slot, link)->wake);
    pthread_mutex_unlock(&batcher->lock);
    pthread_join(batcher->timer, NULL);

    /* Freeing device memory waits for every stream, the hung one too. */
    bool gpu_hung = !gpu_join(batcher->gpu) || !list_empty(&batcher->hung);
    for (struct list *link = batcher->idle.next, *next; link != &batcher->idle; link = next) {
        next = link->next;
        slot_free(CONTAINER_OF(link, struct slot, link), gpu_hung);
    }
    list_for_each (link, &batcher->hung)
        pthread_detach(CONTAINER_OF(link, struct slot, link)->thread);
    if (gpu_hung) {
        abandoned = batcher;
        return;
    }
    gpu_free(batcher->gpu);
    pthread_cond_destroy(&batcher->timer_wake);
    pthread_cond_destroy(&batcher->room);
    pthread_mutex_destroy(&batcher->lock);
    free(batcher);
}

static bool is_undecided(const struct batcher *batcher)
{
    return batcher->options.backend == BACKEND_AUTO && batcher->gpu->state == GPU_UNTRIED;
}

static void start_if_worth(struct batcher *batcher, uint64_t work)
{
    if (work >= batcher->cores * DEVICE_START_BYTES)
        gpu_start(batcher->gpu);
}

static unsigned cpu_cost(unsigned algs)
{
    unsigned cost = 0;

    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            cost += digest_describe(alg)->cpu_cost;
    return cost;
}

void batcher_expect(struct batcher *batcher, uint64_t bytes, unsigned algs)
{
    uint64_t work = bytes * max_u64(cpu_cost(algs), 1);

    gpu_note_demand(batcher->gpu, work);
    if (!is_undecided(batcher))
        return;
    batcher->expected_files++;
    batcher->expected_work += work;
    start_if_worth(batcher, batcher->expected_work);
}

void batcher_expect_more(struct batcher *batcher, unsigned files)
{
    uint64_t work = batcher->expected_work, seen = batcher->expected_files;

    if (is_undecided(batcher) && seen >= SAMPLE_FILES)
        start_if_worth(batcher, work + work / seen * files);
}

void batcher_yield_core(struct batcher *batcher, unsigned threads)
{
    if (batcher->gpu->state == GPU_STARTING && threads >= batcher->cores &&
        !atomic_exchange(&batcher->core_yielded, true))
        gpu_await(batcher->gpu);
}

void batcher_await_start(struct batcher *batcher)
{
    if (batcher->gpu->state == GPU_STARTING)
        gpu_await_briefly(batcher->gpu);
}

enum backend batcher_backend(struct batcher *batcher)
{
    enum gpu_state state = batcher->gpu->state;

    if (state == GPU_ACTIVE)
        return BACKEND_CUDA;
    /* A mount's digests must not depend on whether it holds its GPU at the moment. */
    if (state == GPU_FAILED || (batcher->gpu->on_demand && state != GPU_ABSENT))
        return BACKEND_CPU;
    return batcher->options.backend == BACKEND_CPU ? BACKEND_CPU : BACKEND_XXHASH;
}

enum backend batcher_policy(const struct batcher *batcher)
{
    return batcher->options.backend;
}

bool batcher_is_cold(const struct batcher *batcher)
{
    return batcher->cold;
}

bool batcher_claim_accumulators(struct batcher *batcher, struct arena_claim *claim, size_t bytes)
{
    struct gpu *gpu = batcher->gpu;

    if (gpu->accumulators_refused || !gpu_get(gpu)) {
        gpu_note_demand(gpu, (uint64_t)bytes * PARITY_CPU_COST);
        return false;
    }
    pthread_mutex_lock(&batcher->lock);
    bool claimed = arena_claim(&batcher->accumulators, claim, bytes);
    pthread_mutex_unlock(&batcher->lock);
    if (!claimed)
        gpu_put(gpu);
    return claimed;
}

void batcher_release_accumulators(struct batcher *batcher, struct arena_claim *claim)
{
    pthread_mutex_lock(&batcher->lock);
    arena_release(&batcher->accumulators, claim);
    pthread_mutex_unlock(&batcher->lock);
    gpu_put(batcher->gpu);
}

void batcher_status(struct batcher *batcher, struct batcher_status *status)
{
    struct gpu *gpu = batcher->gpu;

    memset(status, 0, sizeof(*status));
    pthread_mutex_lock(&batcher->lock);
    status->queue_depth = batcher->queue_depth;
    pthread_mutex_unlock(&batcher->lock);
    status->gpu_bytes = batcher->gpu_bytes;
    status->cpu_bytes = batcher->cpu_bytes;
    status->gpu_cipher_bytes = batcher->gpu_cipher_bytes;
    status->gpu_parity_bytes = batcher->gpu_parity_bytes;
    pthread_mutex_lock(&gpu->lock);
    bool on_call = gpu->on_demand && gpu->state != GPU_ABSENT && gpu->state != GPU_FAILED;
    status->backend = on_call ? BACKEND_CUDA : batcher_backend(batcher);
    snprintf(status->device, sizeof(status->device), "%s", gpu->info.name);
    if (gpu->state == GPU_FAILED)
        snprintf(status->failure, sizeof(status->failure), "%s", gpu->error.text);
    pthread_mutex_unlock(&gpu->lock);
}

static size_t input_alignment(const struct batch_size *size)
{
    return size->input_bytes >= RESERVE_PAGE_BYTES ? RESERVE_PAGE_BYTES : 64;
}

/* A batch of exactly the reservation's size, in one block of the thread's heap. */
static int reserve_here(struct reservation *reservation)
{
    size_t jobs = reservation->size.hash_jobs, alignment = input_alignment(&reservation->size);
    size_t head_bytes =
        sizeof(struct batch) + jobs * (sizeof(struct hash_job) + sizeof(struct digests));
    struct batch *batch = malloc(head_bytes + alignment + reservation->size.input_bytes);

    if (!batch)
        return -ENOMEM;
    *batch = (struct batch){.capacity = reservation->size, .used = reservation->size};
    batch->hash_jobs = (struct hash_job *)(batch + 1);
    batch->hash_results = (struct digests *)(batch->hash_jobs + jobs);
    batch->input = (uint8_t *)batch + head_bytes + -((uintptr_t)batch + head_bytes) % alignment;
    reservation->batch = batch;
    reservation->start = (struct batch_size){0};
    reservation->slot = NULL;
    return 0;
}

static struct batch_size start_of(struct batch_size used, const struct batch_size *more)
{
    used.input_bytes = round_up(used.input_bytes, input_alignment(more));
    return used;
}

static struct batch_size grown(struct batch_size used, const struct batch_size *more)
{
    used = start_of(used, more);
    used.input_bytes += round_up(more->input_bytes, 64);
    used.output_bytes += round_up(more->output_bytes, 64);
    used.hash_jobs += more->hash_jobs;
    used.cipher_jobs += more->cipher_jobs;
    used.parity_jobs += more->parity_jobs;
    used.shard_bytes += more->shard_bytes;
    return used;
}

static bool has_room(const struct slot *slot, const struct batch_size *more)
{
    const struct batch *batch = &slot->batch;
    struct batch_size used = grown(batch->used, more);
    size_t reservations =
        slot->batcher->gpu->state == GPU_ACTIVE ? SLOT_RESERVATIONS : CPU_SLOT_RESERVATIONS;

    return used.input_bytes <= reservations * RESERVE_MAX_BYTES &&
           used.output_bytes <= batch->capacity.output_bytes &&
           used.hash_jobs <= batch->capacity.hash_jobs &&
           used.cipher_jobs <= batch->capacity.cipher_jobs &&
           used.parity_jobs <= batch->capacity.parity_jobs &&
           used.shard_bytes <= batch->capacity.shard_bytes;
}

static bool ring_is_full(const struct batcher *batcher)
{
    uint64_t slots = batcher->gpu->state == GPU_ACTIVE ? RING_SLOTS : batcher->cores + 2;

    return batcher->busy_count >= min_u64(slots, RING_SLOTS);
}

static int begin_filling(struct batcher *batcher)
{
    if (list_empty(&batcher->idle) && !slot_new(batcher))
        return -ENOMEM;

    /* The one that was used last is the likeliest to be in the CPU's cache. */
    struct slot *slot = CONTAINER_OF(batcher->idle.prev, struct slot, link);
    list_append(&batcher->busy, &slot->link);
    slot->since_ns = clock_now_ns();
    batcher->filling = slot;
    if (batcher->busy_count++ == 0)
        pthread_cond_signal(&batcher->timer_wake);
    return 0;
}

int batcher_reserve(struct batcher *batcher, struct reservation *reservation)
{
    uint64_t deadline = clock_now_ns() + FULL_RING_WAIT_NS;
    int error = 0;

    if (reservation->flags & RESERVE_HERE)
        return reserve_here(reservation);
    pthread_mutex_lock(&batcher->lock);
    while (!error && !(batcher->filling && has_room(batcher->filling, &reservation->size))) {
        if (batcher->filling && !batcher->filling->reservations)
            error = -E2BIG;
        else if (batcher->filling)
            slot_flush(batcher->filling);
        else if (!ring_is_full(batcher))
            error = begin_filling(batcher);
        else if (!(reservation->flags & RESERVE_OR_HERE))
            pthread_cond_wait(&batcher->room, &batcher->lock);
        else if (batcher->gpu->state == GPU_ACTIVE && clock_now_ns() < deadline)
            clock_wait_until(&batcher->room, &batcher->lock, deadline);
        else
            error = -EAGAIN;
    }
    if (!error) {
        struct slot *slot = batcher->filling;

        reservation->slot = slot;
        reservation->batch = &slot->batch;
        reservation->start = start_of(slot->batch.used, &reservation->size);
        reservation->next = slot->reservations;
        slot->reservations = reservation;
        slot->unsubmitted++;
        slot->batch.used = grown(slot->batch.used, &reservation->size);
        slot->batch.fetch_output |= (reservation->flags & RESERVE_OUTPUT) != 0;
        batcher->queue_depth++;
        if ((reservation->flags & RESERVE_URGENT) || !has_room(slot, &reservation->size))
            slot_flush(slot);
    }
    pthread_mutex_unlock(&batcher->lock);
    return error == -EAGAIN ? reserve_here(reservation) : error;
}

void batcher_submit(struct batcher *batcher, struct reservation *reservation)
{
    struct slot *slot = reservation->slot;

    if (!slot) {
        struct batch *batch = reservation->batch;

        batcher->cpu_bytes += reservation->hashed_bytes;
        reservation->by_gpu = false;
        reservation->deliver(reservation, batch, batch_run_cpu(batch));
        free(batch);
        return;
    }
    pthread_mutex_lock(&batcher->lock);
    slot->hashed_bytes += reservation->hashed_bytes;
    bool ready = --slot->unsubmitted == 0 && slot->flushed;
    pthread_mutex_unlock(&batcher->lock);
    if (ready)
        pthread_cond_signal(&slot->wake);
}

void batcher_flush(struct batcher *batcher)
{
    pthread_mutex_lock(&batcher->lock);
    slot_flush(batcher->filling);
    pthread_mutex_unlock(&batcher->lock);
}
