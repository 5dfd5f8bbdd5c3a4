/* For the programs that time kernels, each of which is one file. A failure ends the program. */
#ifndef SUMFS_BENCH_CARD_H
#define SUMFS_BENCH_CARD_H

#include <errno.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/call.h"

static struct device_error error;

static inline void require(bool condition, const char *problem)
{
    if (condition)
        return;
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, problem);
    exit(EXIT_FAILURE);
}

static inline void check(int result)
{
    require(result == 0, error.text);
}

static inline void *card_alloc(size_t bytes)
{
    void *card = NULL;

    check(CUDA_CALL(&error, cudaMalloc, &card, bytes));
    return card;
}

static inline void copy(void *to, const void *from, size_t bytes)
{
    check(CUDA_CALL(&error, cudaMemcpy, to, from, bytes, cudaMemcpyDefault));
}

static inline void fill_random(void *data, size_t bytes)
{
    require(RAND_bytes(data, (int)bytes) == 1, "no random bytes");
}

static inline void print_rate(const char *what, double gb_per_s)
{
    printf("%-52s %8.1f GB/s\n", what, gb_per_s);
}

/* Pinned memory, as the GPU addresses it. */
static inline void *mapped(void *pinned)
{
    void *pointer = NULL;

    check(CUDA_CALL(&error, cudaHostGetDevicePointer, &pointer, pinned, 0));
    return pointer;
}

#endif
