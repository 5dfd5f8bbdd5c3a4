#include "batch/gpu.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

/* A driver that compiles the kernels for a new card, or wakes many cards, needs seconds. */
#define START_TIMEOUT_NS (60 * SECOND_NS)

struct gpu *gpu_new(bool required)
{
    struct gpu *gpu = calloc(1, sizeof(*gpu));

    if (!gpu)
        return NULL;
    pthread_mutex_init(&gpu->lock, NULL);
    pthread_mutex_init(&gpu->accumulators_lock, NULL);
    pthread_cond_init(&gpu->started, NULL);
    gpu->required = required;
    return gpu;
}

static void fail(struct gpu *gpu, const struct device_error *error)
{
    if (gpu->state == GPU_FAILED)
        return;
    if (gpu->state == GPU_ACTIVE || !gpu->required)
        log_warning("the GPU failed, and the CPU takes over: %s", error->text);
    gpu->error = *error;
    gpu->state = GPU_FAILED;
}

void gpu_disable(struct gpu *gpu, const struct device_error *error)
{
    pthread_mutex_lock(&gpu->lock);
    fail(gpu, error);
    pthread_mutex_unlock(&gpu->lock);
}

static void *start(void *context)
{
    struct gpu *gpu = context;
    struct device_error error = {0};
    struct device *device = NULL;
    bool present = device_open(&device, &error) == 0;
    bool passed = present && device_self_test(device, &error) == 0;

    pthread_mutex_lock(&gpu->lock);
    gpu->device = present ? device : NULL;
    if (present && !passed) {
        fail(gpu, &error);
    } else if (gpu->state == GPU_STARTING) {
        gpu->error = error;
        gpu->state = passed ? GPU_ACTIVE : GPU_ABSENT;
    }
    gpu->starter_running = false;
    pthread_cond_broadcast(&gpu->started);
    pthread_mutex_unlock(&gpu->lock);
    return NULL;
}

void gpu_start(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    if (gpu->state == GPU_UNTRIED) {
        gpu->state = GPU_STARTING;
        gpu->starter_made = pthread_create(&gpu->starter, NULL, start, gpu) == 0;
        gpu->starter_running = gpu->starter_made;
        if (!gpu->starter_made)
            fail(gpu, &(struct device_error){"cannot start a thread"});
    }
    pthread_mutex_unlock(&gpu->lock);
}

bool gpu_await(struct gpu *gpu)
{
    uint64_t deadline = clock_now_ns() + START_TIMEOUT_NS;

    pthread_mutex_lock(&gpu->lock);
    while (gpu->state == GPU_STARTING && clock_now_ns() < deadline)
        clock_wait_until(&gpu->started, &gpu->lock, deadline);
    if (gpu->state == GPU_STARTING)
        fail(gpu, &(struct device_error){"it did not start within 60 s"});
    pthread_mutex_unlock(&gpu->lock);
    return gpu->state == GPU_ACTIVE;
}

struct device_accumulators *gpu_accumulators(struct gpu *gpu, size_t bytes)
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

bool gpu_join(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    bool hung = gpu->starter_running;
    pthread_mutex_unlock(&gpu->lock);
    if (hung)
        pthread_detach(gpu->starter);
    else if (gpu->starter_made)
        pthread_join(gpu->starter, NULL);
    return !hung;
}

void gpu_free(struct gpu *gpu)
{
    device_accumulators_close(gpu->accumulators);
    device_close(gpu->device);
    pthread_mutex_destroy(&gpu->accumulators_lock);
    pthread_cond_destroy(&gpu->started);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}
