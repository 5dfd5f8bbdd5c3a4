/*
 * Taking the GPU, and giving it back. Any thread may call these. The keeper, a thread of its own,
 * opens and closes the device, so no request waits for either. Only an ACTIVE GPU gets work.
 *
 *   From       To         When
 *   UNTRIED    STARTING   gpu_start
 *   UNTRIED    STANDBY    gpu_stand_by finds a card. Such a GPU is "on demand"
 *   STANDBY    STARTING   gpu_note_demand has seen enough work
 *   STARTING   ACTIVE     the device has opened, and passed its self test
 *   STARTING   ABSENT     it does not open, and never has
 *   STARTING   RELEASING  on demand: the card is busy or full
 *   ACTIVE     RELEASING  on demand: the card is full, or has had no user for the idle time
 *   RELEASING  STANDBY    the device is closed
 *   any        FAILED     any other error, a wrong answer or a timeout
 *
 * ABSENT and FAILED are final. A user is a batch that runs, a claim on the accumulators, or a sort.
 * Once the GPU is not ACTIVE and its last user has left, the keeper frees the streams, the
 * accumulators and the device. So a call that hangs keeps them all, until it returns.
 */
#ifndef SUMFS_BATCH_GPU_H
#define SUMFS_BATCH_GPU_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "kernels/device.h"

enum gpu_state {
    GPU_UNTRIED,
    GPU_STANDBY,
    GPU_STARTING,
    GPU_ACTIVE,
    GPU_RELEASING,
    GPU_ABSENT,
    GPU_FAILED,
};

/* A batch's stream, for as long as the GPU is held. Zero it, and keep it until gpu_join. */
struct gpu_stream {
    struct list link;
    struct device_stream *opened;
};

struct gpu {
    _Atomic enum gpu_state state;
    bool required;  /* the caller reports a failed start itself */
    bool on_demand; /* set before there is a keeper */

    pthread_mutex_t lock; /* a leaf, never held in a call to the device */
    pthread_cond_t changed;
    pthread_t keeper;
    bool keeper_made, keeper_running, closing;
    bool ever_opened;
    bool refused; /* the card was busy or full, which is logged once until it has been idle again */
    unsigned users;
    uint64_t since_ns; /* when the start began, the last user left, or demand was last forgotten */
    uint64_t retry_ns; /* no start before this */
    uint64_t demand_bytes;
    struct device_info info; /* its name is empty without a card */
    struct device_error error;
    struct list streams;

    /* Users may read these. Without users, they are the keeper's. */
    struct device *device;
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

/* Waits no longer than a start usually takes. */
void gpu_await_briefly(struct gpu *gpu);

/* Instead of gpu_start: if there is a card, it is taken on demand. Call it before all else. */
void gpu_stand_by(struct gpu *gpu);

/* Tells of work, in bytes of SHA-1, that the GPU would get if it were held. */
void gpu_note_demand(struct gpu *gpu, uint64_t bytes);

/* Makes the caller a user until gpu_put. Returns false, and does not, unless the GPU is at work. */
bool gpu_get(struct gpu *gpu);
void gpu_put(struct gpu *gpu);

/*
 * For a user. Returns whether the batch ran. The first batch that needs the one set of accumulators
 * allocates them. If the card refuses that, it is logged, and the GPU keeps its other work.
 */
bool gpu_run(struct gpu *gpu, struct gpu_stream *stream, struct batch *batch,
             size_t accumulator_bytes);

/* Logs the first failure. The GPU is not used again, unless it is on demand and only busy. */
void gpu_disable(struct gpu *gpu, const struct device_error *error);

/* Releases the GPU for good. Call it once. Returns false if a call hangs, and needs the memory. */
bool gpu_join(struct gpu *gpu);

/* Only after gpu_join has returned true. */
void gpu_free(struct gpu *gpu);

#endif
