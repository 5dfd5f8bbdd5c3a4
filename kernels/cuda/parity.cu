/* Reed-Solomon: a kernel for each kind of parity job. Every thread reaches every barrier. */
#include "kernels/cuda/decode_thread.h"
#include "kernels/cuda/encode_thread.h"
#include "kernels/cuda/entry.h"

/* Only the decoder needs the rest of a job. */
#define JOB_HEAD_BYTES offsetof(parity_job, erasures)

static_assert(PARITY_BLOCK_THREADS == GF_ELEMENTS, "a thread makes one entry of the table");
static_assert(PARITY_BLOCK_THREADS == ERASURE_MAX_COLUMNS, "a thread owns a column of the matrix");
static_assert(sizeof(parity_job) <= PARITY_BLOCK_THREADS * sizeof(uint32_t), "one load a job");

/* Every load of a job crosses the bus, so the block makes just one. */
static __device__ __forceinline__ void load_job(parity_job *job, const parity_work &work,
                                                size_t bytes)
{
    if (threadIdx.x < bytes / sizeof(uint32_t))
        ((uint32_t *)job)[threadIdx.x] = ((const uint32_t *)&work.jobs[blockIdx.y])[threadIdx.x];
}

static __global__ void __launch_bounds__(PARITY_BLOCK_THREADS) encode_kernel(const parity_work work)
{
    __shared__ parity_job job;
    __shared__ gf_table table;

    load_job(&job, work, JOB_HEAD_BYTES);
    gf_table_set(&table, threadIdx.x);
    __syncthreads();
    encode_thread(&work, &job, &table, blockIdx.x, threadIdx.x);
}

static __global__ void __launch_bounds__(PARITY_BLOCK_THREADS) fetch_kernel(const parity_work work)
{
    __shared__ parity_job job;

    load_job(&job, work, JOB_HEAD_BYTES);
    __syncthreads();
    fetch_thread(&work, &job, blockIdx.x, threadIdx.x);
}

static __global__ void __launch_bounds__(PARITY_BLOCK_THREADS) decode_kernel(const parity_work work)
{
    __shared__ parity_job job;
    __shared__ gf_table table;
    __shared__ decode_matrix matrix;

    load_job(&job, work, sizeof(job));
    gf_table_set(&table, threadIdx.x);
    __syncthreads();
    decode_set_up(&job, &table, &matrix, threadIdx.x);
    __syncthreads();
    ROLLED
    for (uint32_t pivot = 0; pivot < decode_unknowns(&job); pivot++) {
        decode_eliminate(&job, &table, &matrix, pivot, threadIdx.x);
        __syncthreads();
    }
    decode_back_substitute(&job, &table, &matrix, threadIdx.x);
    __syncthreads();
    decode_rebuild(&work, &job, &table, &matrix, threadIdx.x);
}

const void *parity_kernel_entry(enum parity_job_kind kind)
{
    if (kind == PARITY_ENCODE)
        return (const void *)encode_kernel;
    return kind == PARITY_FETCH ? (const void *)fetch_kernel : (const void *)decode_kernel;
}
