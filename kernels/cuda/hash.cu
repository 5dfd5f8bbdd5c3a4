/* Every strong algorithm, in two kernels. */
#include "kernels/cuda/entry.h"
#include "kernels/cuda/hash_thread.h"

/*
 * Four warps a scheduler keep it busy. Told so, ptxas spends registers on overlapping the rounds,
 * which takes a third of the stall cycles out of SHA-256.
 */
#define RESIDENT_BLOCKS (512 / HASH_BLOCK_THREADS)

static_assert(BLAKE3_CHUNK_BYTES << BLAKE3_STACK_DEPTH == HASH_TREE_MAX_BYTES, "the stack fits");

/* Threads share nothing, so there is no barrier. */
static __global__ void __launch_bounds__(HASH_BLOCK_THREADS, RESIDENT_BLOCKS)
    narrow_hash_kernel(const hash_work work)
{
    const hash_place place = {&work, blockIdx.x * HASH_BLOCK_THREADS + threadIdx.x, NULL};

    hash_thread(&place, HASH_NARROW_ALGS, hash_row_alg(&work, blockIdx.y));
}

static __global__ void __launch_bounds__(HASH_BLOCK_THREADS) wide_hash_kernel(const hash_work work)
{
    __shared__ hash_shared shared;
    const hash_place place = {&work, blockIdx.x * HASH_BLOCK_THREADS + threadIdx.x, &shared};
    uint32_t alg_bit = hash_row_alg(&work, blockIdx.y);

    hash_prepare(&shared, alg_bit, threadIdx.x);
    __syncthreads();
    hash_thread(&place, ~HASH_NARROW_ALGS, alg_bit);
}

const void *hash_kernel_entry(bool narrow)
{
    return narrow ? (const void *)narrow_hash_kernel : (const void *)wide_hash_kernel;
}
