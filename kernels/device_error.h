/* For the implementations of device.h. */
#ifndef SUMFS_KERNELS_DEVICE_ERROR_H
#define SUMFS_KERNELS_DEVICE_ERROR_H

#include "kernels/device.h"

void device_error_set(struct device_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns 0 if the hash kernel has every one of algs, or else -EIO and sets error. */
int device_check_algs(unsigned algs, struct device_error *error);

/* Refuses a system without a solution, of which the decoder would make garbage. 0 or -EIO. */
int device_check_erasures(const struct batch *batch, struct device_error *error);

#endif
