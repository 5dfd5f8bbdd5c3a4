/* What the GPU benchmarks share. Call device_open first. Failures are -EIO, and set error. */
#ifndef SUMFS_BENCH_MEASURE_H
#define SUMFS_BENCH_MEASURE_H

#include "kernels/device.h"

/* Sorts the values. */
double bench_median(double *values, size_t count);

/* Queues work on the default stream. */
typedef int bench_queue_fn(const void *work, struct device_error *error);

/* The median time of the work by the GPU's clock, after some runs to warm up. */
int bench_gpu_seconds(bench_queue_fn *queue, const void *work, double *seconds,
                      struct device_error *error);

/* One large copy from pinned memory to the card: the limit for anything that feeds the GPU. */
int bench_pinned_copy(double *gb_per_s, struct device_error *error);

#endif
