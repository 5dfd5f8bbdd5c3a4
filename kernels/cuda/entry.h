/* What the .cu files give to the host code, which is C and launches them with cudaLaunchKernel. */
#ifndef SUMFS_KERNELS_CUDA_ENTRY_H
#define SUMFS_KERNELS_CUDA_ENTRY_H

#include "kernels/batch.h"
#include "kernels/cuda/words.h"
#include "kernels/sort.h"

/* One warp for each of a multiprocessor's four schedulers. */
#define CIPHER_BLOCK_JOBS 4
#define CIPHER_BLOCK_THREADS (CIPHER_BLOCK_JOBS * WARP_THREADS)

#ifdef __cplusplus
extern "C" {
#endif

/* Takes a struct hash_work. A thread a job along x, and an algorithm a row along y. */
const void *hash_kernel_entry(bool narrow);

/* Takes a struct cipher_work. A warp a job. */
const void *cipher_kernel_entry(void);

/* Takes a struct parity_work. A job's blocks along x, and a job a row along y. */
const void *parity_kernel_entry(enum parity_job_kind kind);

/*
 * CUB launches its own kernels, on the default stream. The arrays are the card's, and may be
 * swapped. Without scratch it only sets scratch_bytes. Returns a cudaError_t.
 */
int sort_kernels_queue(void *scratch, size_t *scratch_bytes, struct pairs *pairs,
                       struct pairs *spare);

#ifdef __cplusplus
}
#endif

#endif
