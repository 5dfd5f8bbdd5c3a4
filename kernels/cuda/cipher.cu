/* AES-256-GCM. A key goes from the pinned job through shared memory to registers, and no further.
 */
#include "kernels/cuda/cipher_thread.h"
#include "kernels/cuda/entry.h"

#define WHOLE_WARP 0xffffffffU
#define JOB_WORDS (sizeof(cipher_job) / sizeof(uint32_t))

static_assert(JOB_WORDS <= WARP_THREADS, "a warp fetches its job in one load");

static __device__ __forceinline__ quad warp_xor(quad share)
{
    UNROLLED
    for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
        UNROLLED
        for (int i = 0; i < 4; i++)
            share.word[i] ^= __shfl_xor_sync(WHOLE_WARP, share.word[i], distance);
    }
    return share;
}

static __global__ void __launch_bounds__(CIPHER_BLOCK_THREADS) cipher_kernel(const cipher_work work)
{
    __shared__ aes_table table;
    __shared__ __align__(QUAD_BYTES) cipher_job jobs[CIPHER_BLOCK_JOBS];
    uint32_t warp = threadIdx.x / WARP_THREADS, thread = threadIdx.x % WARP_THREADS;
    uint32_t index = blockIdx.x * CIPHER_BLOCK_JOBS + warp;
    volatile uint32_t *job_words = (uint32_t *)&jobs[warp];

    /* Every load of a job crosses the bus, so the warp makes just one. */
    if (index < work.job_count && thread < JOB_WORDS)
        job_words[thread] = ((const uint32_t *)&work.jobs[index])[thread];
    ROLLED
    for (uint32_t byte = threadIdx.x; byte < AES_TABLE_ENTRIES; byte += CIPHER_BLOCK_THREADS)
        aes_table_set(&table, byte);
    __syncthreads();

    /* Whole warps leave here, after the only barrier that spans the block. */
    if (index >= work.job_count)
        return;

    quad tag = warp_xor(cipher_thread(&work, &jobs[warp], &table, thread));
    if (thread < CIPHER_RESULT_WORDS)
        ((uint32_t *)&work.results[index])[thread] = cipher_result_word(&jobs[warp], tag, thread);

    /* Shared memory keeps its content for whichever kernel runs next. */
    __syncwarp();
    if (thread < JOB_WORDS)
        job_words[thread] = 0;
}

const void *cipher_kernel_entry(void)
{
    return (const void *)cipher_kernel;
}
