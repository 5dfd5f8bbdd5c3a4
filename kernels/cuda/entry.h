/* What the .cu files give to the host code, which is C and launches them with cudaLaunchKernel. */
#ifndef SUMFS_KERNELS_CUDA_ENTRY_H
#define SUMFS_KERNELS_CUDA_ENTRY_H

#include "kernels/batch.h"
#include "kernels/cuda/words.h"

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

#ifdef __cplusplus
}
#endif

#endif
