/* The GPU's state: not started, starting, active, absent, or failed. Any thread may call these. */
#ifndef SUMFS_BATCH_GPU_H
#define SUMFS_BATCH_GPU_H

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/device.h"

enum gpu_state {
    GPU_UNTRIED,
    GPU_STARTING,
    GPU_ACTIVE,
    GPU_ABSENT,
    GPU_FAILED,
};

struct gpu {
    _Atomic enum gpu_state state;
    pthread_mutex_t lock; /* a leaf */
    pthread_cond_t started;
    pthread_t starter;
    bool starter_running, starter_made;
    bool required; /* the caller reports a failed start itself */
    struct device *device;
    struct device_error error;
    pthread_mutex_t accumulators_lock; /* held while the driver allocates them, which may hang */
    struct device_accumulators *accumulators;
    atomic_bool accumulators_refused;
};

/* Returns NULL when out of memory. */
struct gpu *gpu_new(bool required);

/* Opens the device and tests it in the background, unless that was tried before. */
void gpu_start(struct gpu *gpu);

/* Waits for a start to end, and gives it up if it hangs. Returns whether the GPU is at work. */
bool gpu_await(struct gpu *gpu);

/*
 * The one set of accumulators, which the first call allocates. If the card refuses, that is logged
 * and every call returns NULL, but the GPU keeps its other work.
 */
struct device_accumulators *gpu_accumulators(struct gpu *gpu, size_t bytes);

/* Logs the first failure. The GPU is not used again. */
void gpu_disable(struct gpu *gpu, const struct device_error *error);

/* Call it once, after gpu_await. Returns false if the start still hangs, and needs the memory. */
bool gpu_join(struct gpu *gpu);

void gpu_free(struct gpu *gpu);

#endif
