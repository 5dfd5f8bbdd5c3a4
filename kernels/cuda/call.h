/* Checked calls into the CUDA runtime, and the launches. Each returns 0, or -EIO and sets error. */
#ifndef SUMFS_KERNELS_CUDA_CALL_H
#define SUMFS_KERNELS_CUDA_CALL_H

#include <cuda_runtime_api.h>

#include "kernels/cuda/cipher_thread.h"
#include "kernels/cuda/hash_work.h"
#include "kernels/cuda/parity_work.h"
#include "kernels/device.h"

#define CUDA_CALL(error, function, ...) cuda_check(function(__VA_ARGS__), #function, error)

int cuda_check(cudaError_t status, const char *call, struct device_error *error);

/* These only queue kernels, and accept work without jobs. */
int cuda_launch_hash(struct hash_work work, cudaStream_t stream, struct device_error *error);
int cuda_launch_cipher(struct cipher_work work, cudaStream_t stream, struct device_error *error);
int cuda_launch_parity(struct parity_work work, cudaStream_t stream, struct device_error *error);

#endif
