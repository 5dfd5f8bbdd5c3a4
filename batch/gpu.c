#include "batch/gpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"

/* A driver that compiles the kernels for a new card, or wakes many cards, needs seconds. */
#define KEEPER_TIMEOUT_NS (60 * SECOND_NS)
#define JOIN_TIMEOUT_NS (10 * SECOND_NS)
#define USUAL_START_NS SECOND_NS

struct gpu *gpu_new(bool required)
{
    struct gpu *gpu = calloc(1, sizeof(*gpu));

    if (!gpu)
        return NULL;
    pthread_mutex_init(&gpu->lock, NULL);
    pthread_mutex_init(&gpu->accumulators_lock, NULL);
    pthread_cond_init(&gpu->changed, NULL);
    list_init(&gpu->streams);
    gpu->required = required;
    return gpu;
}

static void enter(struct gpu *gpu, enum gpu_state state)
{
    if (gpu->state == GPU_FAILED)
        return;
    gpu->state = state;
    gpu->since_ns = clock_now_ns();
    gpu->demand_bytes = 0;
    pthread_cond_broadcast(&gpu->changed);
}

static void fail(struct gpu *gpu, const struct device_error *error)
{
    if (gpu->state == GPU_FAILED)
        return;
    if (gpu->on_demand && error->busy) {
        if (!gpu->refused)
            log_warning("the GPU is busy or full, so the CPU works for now: %s", error->text);
        gpu->refused = true;
        gpu->retry_ns = clock_now_ns() + gpu->info.idle_ns;
        enter(gpu, GPU_RELEASING);
        return;
    }
    if (gpu->state == GPU_ACTIVE || !gpu->required)
        log_warning("the GPU failed, and the CPU takes over: %s", error->text);
    gpu->error = *error;
    enter(gpu, GPU_FAILED);
}

void gpu_disable(struct gpu *gpu, const struct device_error *error)
{
    pthread_mutex_lock(&gpu->lock);
    fail(gpu, error);
    pthread_mutex_unlock(&gpu->lock);
}

/* Drops the lock meanwhile. */
static void take(struct gpu *gpu)
{
    struct device_error error = {0};
    struct device *device = NULL;

    pthread_mutex_unlock(&gpu->lock);
    bool opened = device_open(&device, &error) == 0;
    bool passed = opened && device_self_test(device, &error) == 0;
    pthread_mutex_lock(&gpu->lock);

    gpu->device = device;
    gpu->ever_opened |= opened;
    if (opened)
        snprintf(gpu->info.name, sizeof(gpu->info.name), "%s", device_name(device));
    if (passed) {
        enter(gpu, GPU_ACTIVE);
    } else if (gpu->ever_opened || (gpu->on_demand && error.busy)) {
        fail(gpu, &error);
    } else if (gpu->state == GPU_STARTING) {
        gpu->error = error;
        gpu->info.name[0] = '\0';
        enter(gpu, GPU_ABSENT);
    }
}

/* Returns once the GPU has no user, and can get none. */
static void hold(struct gpu *gpu)
{
    while (gpu->users || (gpu->state == GPU_ACTIVE && !gpu->closing)) {
        uint64_t now = clock_now_ns();
        uint64_t idle_at = (gpu->users ? now : gpu->since_ns) + gpu->info.idle_ns;

        if (!gpu->on_demand || gpu->state != GPU_ACTIVE) {
            pthread_cond_wait(&gpu->changed, &gpu->lock);
        } else if (gpu->users || now < idle_at) {
            clock_wait_until(&gpu->changed, &gpu->lock, idle_at);
        } else {
            gpu->refused = false;
            enter(gpu, GPU_RELEASING);
        }
    }
}

/* Drops the lock meanwhile. */
static void release(struct gpu *gpu)
{
    pthread_mutex_unlock(&gpu->lock);
    while (!list_empty(&gpu->streams)) {
        struct gpu_stream *stream = CONTAINER_OF(gpu->streams.next, struct gpu_stream, link);

        list_remove(&stream->link);
        device_stream_close(stream->opened);
        stream->opened = NULL;
    }
    device_accumulators_close(gpu->accumulators);
    device_close(gpu->device);
    pthread_mutex_lock(&gpu->lock);

    gpu->device = NULL;
    gpu->accumulators = NULL;
    gpu->accumulators_refused = false;
    if (gpu->state == GPU_RELEASING)
        enter(gpu, GPU_STANDBY);
}

static void *keeper_thread(void *context)
{
    struct gpu *gpu = context;

    pthread_mutex_lock(&gpu->lock);
    while (!gpu->closing && (gpu->state == GPU_STANDBY || gpu->state == GPU_STARTING)) {
        if (gpu->state == GPU_STANDBY) {
            pthread_cond_wait(&gpu->changed, &gpu->lock);
            continue;
        }
        take(gpu);
        hold(gpu);
        release(gpu);
    }
    gpu->keeper_running = false;
    pthread_cond_broadcast(&gpu->changed);
    pthread_mutex_unlock(&gpu->lock);
    return NULL;
}

static void make_keeper(struct gpu *gpu, enum gpu_state state)
{
    pthread_mutex_lock(&gpu->lock);
    if (gpu->state == GPU_UNTRIED) {
        enter(gpu, state);
        gpu->keeper_made = pthread_create(&gpu->keeper, NULL, keeper_thread, gpu) == 0;
        gpu->keeper_running = gpu->keeper_made;
        if (!gpu->keeper_made)
            fail(gpu, &(struct device_error){.text = "cannot start a thread"});
    }
    pthread_mutex_unlock(&gpu->lock);
}

void gpu_start(struct gpu *gpu)
{
    make_keeper(gpu, GPU_STARTING);
}

/* The keeper is made now, since a thread that a request made could have its caller's rights. */
void gpu_stand_by(struct gpu *gpu)
{
    gpu->on_demand = device_probe(&gpu->info);
    if (gpu->on_demand)
        make_keeper(gpu, GPU_STANDBY);
    else
        gpu->state = GPU_ABSENT;
}

/* The state, after giving up a keeper that hangs. */
static enum gpu_state checked_state(struct gpu *gpu)
{
    bool late = !gpu->users && clock_now_ns() >= gpu->since_ns + KEEPER_TIMEOUT_NS;

    if (late && gpu->state == GPU_STARTING)
        fail(gpu, &(struct device_error){.text = "it did not start within 60 s"});
    if (late && gpu->state == GPU_RELEASING)
        fail(gpu, &(struct device_error){.text = "it was not released within 60 s"});
    return gpu->state;
}

bool gpu_await(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    while (checked_state(gpu) == GPU_STARTING)
        clock_wait_until(&gpu->changed, &gpu->lock, gpu->since_ns + KEEPER_TIMEOUT_NS);
    pthread_mutex_unlock(&gpu->lock);
    return gpu->state == GPU_ACTIVE;
}

void gpu_await_briefly(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    while (gpu->state == GPU_STARTING && clock_now_ns() < gpu->since_ns + USUAL_START_NS)
        clock_wait_until(&gpu->changed, &gpu->lock, gpu->since_ns + USUAL_START_NS);
    pthread_mutex_unlock(&gpu->lock);
}

void gpu_note_demand(struct gpu *gpu, uint64_t bytes)
{
    if (!gpu->on_demand)
        return;
    pthread_mutex_lock(&gpu->lock);
    if (checked_state(gpu) == GPU_STANDBY) {
        uint64_t now = clock_now_ns();

        /* A trickle must not add up to a start. */
        if (now >= gpu->since_ns + gpu->info.idle_ns) {
            gpu->since_ns = now;
            gpu->demand_bytes = 0;
        }
        gpu->demand_bytes += bytes;
        if (gpu->demand_bytes >= gpu->info.start_bytes && now >= gpu->retry_ns)
            enter(gpu, GPU_STARTING);
    }
    pthread_mutex_unlock(&gpu->lock);
}

bool gpu_get(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    bool active = gpu->state == GPU_ACTIVE;
    gpu->users += active;
    pthread_mutex_unlock(&gpu->lock);
    return active;
}

void gpu_put(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    gpu->since_ns = clock_now_ns();
    if (--gpu->users == 0 && gpu->state != GPU_ACTIVE)
        pthread_cond_broadcast(&gpu->changed);
    pthread_mutex_unlock(&gpu->lock);
}

static struct device_accumulators *need_accumulators(struct gpu *gpu, size_t bytes)
{
    struct device_error error;

    pthread_mutex_lock(&gpu->accumulators_lock);
    if (!gpu->accumulators && !gpu->accumulators_refused &&
        device_accumulators_open(gpu->device, bytes, &gpu->accumulators, &error)) {
        log_warning("the GPU has no room for parity, so the CPU computes it: %s", error.text);
        gpu->accumulators_refused = true;
    }
    pthread_mutex_unlock(&gpu->accumulators_lock);
    return gpu->accumulators;
}

static int need_stream(struct gpu *gpu, struct gpu_stream *stream, struct batch *batch,
                       struct device_error *error)
{
    if (stream->opened)
        return 0;

    int result = device_stream_open(gpu->device, batch, &stream->opened, error);
    if (result)
        return result;
    list_init(&stream->link);
    pthread_mutex_lock(&gpu->lock);
    list_append(&gpu->streams, &stream->link);
    pthread_mutex_unlock(&gpu->lock);
    return 0;
}

bool gpu_run(struct gpu *gpu, struct gpu_stream *stream, struct batch *batch,
             size_t accumulator_bytes)
{
    bool accumulates = batch_uses_accumulators(batch);
    struct device_error error;

    batch->accumulators = accumulates ? need_accumulators(gpu, accumulator_bytes) : NULL;
    if (accumulates && !batch->accumulators)
        return false;
    if (need_stream(gpu, stream, batch, &error) || device_stream_run(stream->opened, &error)) {
        gpu_disable(gpu, &error);
        return false;
    }
    return true;
}

bool gpu_join(struct gpu *gpu)
{
    /* CUDA's exit handlers must not run beside its start. */
    gpu_await(gpu);

    uint64_t deadline = clock_now_ns() + JOIN_TIMEOUT_NS;
    pthread_mutex_lock(&gpu->lock);
    gpu->closing = true;
    pthread_cond_broadcast(&gpu->changed);
    while (gpu->keeper_running && !gpu->users && clock_now_ns() < deadline)
        clock_wait_until(&gpu->changed, &gpu->lock, deadline);
    bool hung = gpu->keeper_running;
    pthread_mutex_unlock(&gpu->lock);

    if (hung)
        pthread_detach(gpu->keeper);
    else if (gpu->keeper_made)
        pthread_join(gpu->keeper, NULL);
    return !hung;
}

void gpu_free(struct gpu *gpu)
{
    pthread_mutex_destroy(&gpu->accumulators_lock);
    pthread_cond_destroy(&gpu->changed);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}
