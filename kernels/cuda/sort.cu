/* CUB's radix sort, for host code in C. */
#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/entry.h"

int sort_kernels_queue(void *scratch, size_t *scratch_bytes, struct pairs *pairs,
                       struct pairs *spare)
{
    cub::DoubleBuffer<uint64_t> keys(pairs->keys, spare->keys),
        values(pairs->values, spare->values);
    cudaError_t status =
        cub::DeviceRadixSort::SortPairs(scratch, *scratch_bytes, keys, values, pairs->count);

    pairs->keys = keys.Current();
    pairs->values = values.Current();
    spare->keys = keys.Alternate();
    spare->values = values.Alternate();
    return status;
}
