/* Takes pairs to the card, and brings them back sorted. */
#include <errno.h>
#include <string.h>

#include "base/parallel.h"
#include "base/util.h"
#include "kernels/cuda/call.h"
#include "kernels/cuda/entry.h"

/* cudaMalloc's own, which CUB's loads are fastest with. */
#define ARRAY_ALIGN_BYTES 256

/*
 * Pinning the arrays would take ten times as long as the sort, and CUDA copies unpinned memory on
 * one core. So each thread copies through a pinned buffer that stays in its cache.
 */
#define STAGE_BYTES MIB
#define MAX_STAGES 16

struct copy_share {
    struct pairs to, from;
    uint8_t *stage;
    enum cudaMemcpyKind kind;
    struct device_error error;
    bool failed;
};

struct stages {
    uint8_t *memory;
    unsigned count;
};

static bool copy_piece(struct copy_share *share, void *to, const void *from, size_t bytes)
{
    bool to_card = share->kind == cudaMemcpyHostToDevice;

    if (to_card)
        memcpy(share->stage, from, bytes);
    if (CUDA_CALL(&share->error, cudaMemcpyAsync, to_card ? to : share->stage,
                  to_card ? share->stage : from, bytes, share->kind, cudaStreamPerThread) ||
        CUDA_CALL(&share->error, cudaStreamSynchronize, cudaStreamPerThread))
        return false;
    if (!to_card)
        memcpy(to, share->stage, bytes);
    return true;
}

static void *copy_share(void *context)
{
    struct copy_share *share = context;
    size_t step = STAGE_BYTES / sizeof(uint64_t);

    for (size_t at = 0; at < share->from.count && !share->failed; at += step) {
        size_t bytes = min_u64(step, share->from.count - at) * sizeof(uint64_t);

        share->failed = !copy_piece(share, share->to.keys + at, share->from.keys + at, bytes) ||
                        !copy_piece(share, share->to.values + at, share->from.values + at, bytes);
    }
    return NULL;
}

static int copy_pairs(const struct stages *stages, const struct pairs *to, const struct pairs *from,
                      enum cudaMemcpyKind kind, struct device_error *error)
{
    struct copy_share shares[MAX_STAGES];

    for (unsigned i = 0; i < stages->count; i++)
        shares[i] = (struct copy_share){pairs_share(to, i, stages->count),
                                        pairs_share(from, i, stages->count),
                                        stages->memory + i * STAGE_BYTES, .kind = kind};
    parallel_run(copy_share, shares, sizeof(*shares), stages->count);
    for (unsigned i = 0; i < stages->count; i++) {
        if (shares[i].failed) {
            *error = shares[i].error;
            return -EIO;
        }
    }
    return 0;
}

int device_sort(struct device *device, const struct pairs *from, const struct pairs *to,
                unsigned threads, struct device_error *error)
{
    size_t stride = round_up(from->count * sizeof(uint64_t), ARRAY_ALIGN_BYTES) / sizeof(uint64_t);
    struct pairs pairs = {.count = from->count}, spare = pairs;
    struct stages stages = {.count =
                                parallel_share_count(from->count, STAGE_BYTES / sizeof(uint64_t),
                                                     (unsigned)min_u64(threads, MAX_STAGES))};
    size_t scratch_bytes = 0;
    uint64_t *card;

    (void)device;
    if (!from->count)
        return 0;
    if (CUDA_CALL(error, sort_kernels_queue, NULL, &scratch_bytes, &pairs, &spare))
        return -EIO;

    cudaError_t status =
        cudaMalloc((void **)&card, 4 * stride * sizeof(uint64_t) + max_u64(scratch_bytes, 1));
    if (cuda_check(status, "cudaMalloc", error)) {
        /* Or CUB would take it for a failure of its next launch. */
        cudaGetLastError();
        return status == cudaErrorMemoryAllocation ? -ENOMEM : -EIO;
    }
    pairs = (struct pairs){card, card + stride, from->count};
    spare = pairs_slice(&pairs, 2 * stride, from->count);

    bool failed =
        CUDA_CALL(error, cudaMallocHost, (void **)&stages.memory, stages.count * STAGE_BYTES) ||
        copy_pairs(&stages, &pairs, from, cudaMemcpyHostToDevice, error) ||
        CUDA_CALL(error, sort_kernels_queue, card + 4 * stride, &scratch_bytes, &pairs, &spare) ||
        CUDA_CALL(error, cudaStreamSynchronize, NULL) ||
        copy_pairs(&stages, to, &pairs, cudaMemcpyDeviceToHost, error);
    cudaFreeHost(stages.memory);
    cudaFree(card);
    return failed ? -EIO : 0;
}
