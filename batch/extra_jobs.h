/* Parity jobs that join another's reservations, so that the data crosses the bus only once. */
#ifndef SUMFS_BATCH_EXTRA_JOBS_H
#define SUMFS_BATCH_EXTRA_JOBS_H

#include "batch/batcher.h"

struct extra_jobs {
    /* Adds to the reservation's size. With last, no other is outstanding, and none will follow. */
    void (*plan)(struct extra_jobs *jobs, struct reservation *reservation, bool last);

    /* Fills them in. The input holds stored bytes from this offset on, unless it is NO_INPUT. */
    void (*describe)(struct extra_jobs *jobs, const struct reservation *reservation,
                     uint64_t stored_offset);

    void (*deliver)(struct extra_jobs *jobs, const struct reservation *reservation,
                    const struct batch *batch);
};

#define NO_INPUT UINT64_MAX

#endif
