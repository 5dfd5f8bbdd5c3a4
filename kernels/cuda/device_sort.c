/* Takes pairs to the card, and brings them back sorted. */
#include <errno.h>

#include "base/util.h"
#include "kernels/cuda/call.h"
#include "kernels/cuda/entry.h"

/* cudaMalloc's own, which CUB's loads are fastest with. */
#define ARRAY_ALIGN_BYTES 256

static int copy_pairs(const struct pairs *to, const struct pairs *from, struct device_error *error)
{
    size_t bytes = from->count * sizeof(uint64_t);

    return CUDA_CALL(error, cudaMemcpy, to->keys, from->keys, bytes, cudaMemcpyDefault) ||
                   CUDA_CALL(error, cudaMemcpy, to->values, from->values, bytes, cudaMemcpyDefault)
               ? -EIO
               : 0;
}

int device_sort(struct device *device, const struct pairs *from, const struct pairs *to,
                struct device_error *error)
{
    size_t stride = round_up(from->count * sizeof(uint64_t), ARRAY_ALIGN_BYTES) / sizeof(uint64_t);
    struct pairs pairs = {.count = from->count}, spare = pairs;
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
        copy_pairs(&pairs, from, error) ||
        CUDA_CALL(error, sort_kernels_queue, card + 4 * stride, &scratch_bytes, &pairs, &spare) ||
        copy_pairs(to, &pairs, error);
    cudaFree(card);
    return failed ? -EIO : 0;
}
