/*
 * device.h on CUDA. All threads share the driver's locks, so a run makes as few calls as it can:
 * only data is copied, and the kernels read jobs and write results in the pinned batch itself.
 */
#include "kernels/device.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"
#include "kernels/cuda/call.h"
#include "kernels/device_error.h"

/* What cudaMalloc gives; the output area keeps it. */
#define AREA_ALIGN_BYTES 256

struct device {
    struct cudaDeviceProp properties;
};

struct device_lane {
    struct batch *batch;
    bool pinned;
    uint8_t *mapped; /* the batch's memory, as the GPU addresses it */
    cudaStream_t stream;
    uint8_t *areas; /* input, then output, on the card */
    size_t input_bytes, areas_bytes;
};

/*
 * Copies share one bus, and each of CUDA's 8 queues for them costs about 15 ms of start and exit.
 * The environment is safe to change only before threads exist.
 */
__attribute__((constructor)) static void limit_copy_queues(void)
{
    setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "1", false);
}

static int start_gpu(struct device *device, struct device_error *error)
{
    int driver_version = 0;

    if (CUDA_CALL(error, cudaDriverGetVersion, &driver_version))
        return -ENODEV;
    /* The runtime would say that the driver is too old. */
    if (!driver_version) {
        device_error_set(error, "no NVIDIA driver is installed");
        return -ENODEV;
    }
    /* cudaFree makes sure of the context, which older runtimes create only at its first use. */
    if (CUDA_CALL(error, cudaSetDeviceFlags, cudaDeviceScheduleBlockingSync) ||
        CUDA_CALL(error, cudaFree, NULL) ||
        CUDA_CALL(error, cudaGetDeviceProperties, &device->properties, 0))
        return -ENODEV;
    return 0;
}

int device_open(struct device **device, struct device_error *error)
{
    *device = calloc(1, sizeof(**device));
    if (!*device) {
        device_error_set(error, "out of memory");
        return -ENODEV;
    }

    int result = start_gpu(*device, error);
    if (result) {
        free(*device);
        *device = NULL;
    }
    return result;
}

void device_close(struct device *device)
{
    free(device);
}

const char *device_name(const struct device *device)
{
    return device->properties.name;
}

static int set_up_lane(struct device_lane *lane, struct device_error *error)
{
    struct batch *batch = lane->batch;

    lane->input_bytes = round_up(max_u64(batch->capacity.input_bytes, 1), AREA_ALIGN_BYTES);
    lane->areas_bytes =
        lane->input_bytes + round_up(batch->capacity.output_bytes, AREA_ALIGN_BYTES);
    lane->pinned = !CUDA_CALL(error, cudaHostRegister, batch->memory, batch->memory_bytes,
                              cudaHostRegisterMapped);
    if (!lane->pinned ||
        CUDA_CALL(error, cudaHostGetDevicePointer, (void **)&lane->mapped, batch->memory, 0) ||
        CUDA_CALL(error, cudaStreamCreateWithFlags, &lane->stream, cudaStreamNonBlocking) ||
        CUDA_CALL(error, cudaMalloc, (void **)&lane->areas, lane->areas_bytes))
        return -EIO;
    return 0;
}

int device_lane_open(struct device *device, struct batch *batch, struct device_lane **lane,
                     struct device_error *error)
{
    /* Every thread starts out on the first GPU, so there is nothing to select. */
    (void)device;
    *lane = calloc(1, sizeof(**lane));
    if (!*lane) {
        device_error_set(error, "out of memory");
        return -EIO;
    }
    (*lane)->batch = batch;

    int result = set_up_lane(*lane, error);
    if (result) {
        device_lane_close(*lane);
        *lane = NULL;
    }
    return result;
}

static void *mapped(const struct device_lane *lane, const void *array)
{
    return lane->mapped + ((const uint8_t *)array - (const uint8_t *)lane->batch->memory);
}

static int queue_copy(struct device_lane *lane, void *to, const void *from, size_t bytes,
                      enum cudaMemcpyKind kind, struct device_error *error)
{
    return bytes ? CUDA_CALL(error, cudaMemcpyAsync, to, from, bytes, kind, lane->stream) : 0;
}

static int queue_run(struct device_lane *lane, struct device_error *error)
{
    const struct batch *batch = lane->batch;
    uint8_t *input = lane->areas, *output = lane->areas + lane->input_bytes;
    size_t fetch_bytes = batch->fetch_output ? batch->used.output_bytes : 0;
    struct cipher_work cipher = {
        .input = input,
        .output = output,
        .jobs = mapped(lane, batch->cipher_jobs),
        .results = mapped(lane, batch->cipher_results),
        .job_count = (uint32_t)batch->used.cipher_jobs,
    };
    struct hash_work hash = {
        .input = input,
        .output = output,
        .jobs = mapped(lane, batch->hash_jobs),
        .results = mapped(lane, batch->hash_results),
        .job_count = (uint32_t)batch->used.hash_jobs,
    };

    for (size_t i = 0; i < batch->used.hash_jobs; i++)
        hash.algs |= batch->hash_jobs[i].algs & DIGEST_STRONG;
    if (queue_copy(lane, input, batch->input, batch->used.input_bytes, cudaMemcpyHostToDevice,
                   error) ||
        cuda_launch_cipher(cipher, lane->stream, error) ||
        cuda_launch_hash(hash, lane->stream, error) ||
        queue_copy(lane, batch->output, output, fetch_bytes, cudaMemcpyDeviceToHost, error))
        return -EIO;
    return 0;
}

int device_lane_run(struct device_lane *lane, struct device_error *error)
{
    struct device_error later;
    int queued = queue_run(lane, error);

    /* Even after a failure, what was queued must not write to the batch once the caller has it. */
    int finished = CUDA_CALL(queued ? &later : error, cudaStreamSynchronize, lane->stream);
    return queued ? queued : finished;
}

void device_lane_close(struct device_lane *lane)
{
    /* After a fault every call fails. The run has reported it, and the driver frees all at exit. */
    struct device_error ignored;

    if (!lane)
        return;
    if (lane->areas) {
        if (!CUDA_CALL(&ignored, cudaMemsetAsync, lane->areas, 0, lane->areas_bytes, lane->stream))
            CUDA_CALL(&ignored, cudaStreamSynchronize, lane->stream);
        CUDA_CALL(&ignored, cudaFree, lane->areas);
    }
    if (lane->stream)
        CUDA_CALL(&ignored, cudaStreamDestroy, lane->stream);
    if (lane->pinned)
        CUDA_CALL(&ignored, cudaHostUnregister, lane->batch->memory);
    free(lane);
}
