/* Sorts checksums as `dupes --blocks` does: on the GPU, copies and checks included, and on all
 * cores. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "batch/sorter.h"

#define PAIRS ((size_t)1 << 27)
#define ROUNDS 3

/* The first sort starts CUDA and touches the memory, and is not counted. Returns the best rate. */
static double rate_of(enum backend backend)
{
    uint64_t best_ns = UINT64_MAX;
    struct sorter sorter;

    if (sorter_init(&sorter, PAIRS, backend, (unsigned)sysconf(_SC_NPROCESSORS_ONLN)))
        exit(1);
    for (uint64_t round = 0; round <= ROUNDS; round++) {
        for (uint64_t i = 0; i < PAIRS; i++) {
            sorter.pairs.keys[i] = digest_xxh3(&i, sizeof(i), round);
            sorter.pairs.values[i] = i;
        }
        sorter.pairs.count = PAIRS;

        uint64_t began_ns = clock_now_ns();
        if (sorter_sort(&sorter))
            exit(1);
        if (round && clock_now_ns() - began_ns < best_ns)
            best_ns = clock_now_ns() - began_ns;
    }
    if (backend == BACKEND_CUDA && sorter.gpu_pairs != (ROUNDS + 1) * PAIRS) {
        fputs("the GPU did not do the sorting\n", stderr);
        exit(1);
    }
    sorter_destroy(&sorter);
    return (double)PAIRS * 2 * sizeof(uint64_t) / (double)best_ns;
}

int main(void)
{
    printf("all cores: %.2f GB/s\n", rate_of(BACKEND_CPU));
    printf("GPU: %.2f GB/s\n", rate_of(BACKEND_CUDA));
    return 0;
}
