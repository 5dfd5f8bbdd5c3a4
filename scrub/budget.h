/* What a scrub may still read, and when. Any thread may call these. */
#ifndef SUMFS_SCRUB_BUDGET_H
#define SUMFS_SCRUB_BUDGET_H

#include "cache/pass.h"

struct budget {
    /* Each is 0 for no bound. */
    uint64_t end_ns, bytes, bytes_per_second;

    atomic_bool ran_out; /* some work was left for the next run */

    pthread_mutex_t lock;
    pthread_cond_t refunded;
    uint64_t charged_bytes;
    uint64_t paid_ns; /* the time by which the rate allows all that was charged */
};

void budget_init(struct budget *budget);
void budget_destroy(struct budget *budget);

/* Waits until the rate allows more. Returns false if the time is up, and after an interrupt. */
bool budget_wait(struct budget *budget);

/* A reading is charged before it begins, and corrected by what it turned out to be. */
void budget_charge(struct budget *budget, uint64_t bytes);
void budget_correct(struct budget *budget, uint64_t charged_bytes, uint64_t read_bytes);

uint64_t budget_bytes_charged(struct budget *budget);
uint64_t budget_bytes_left(struct budget *budget);

/* A longer file is verified in parts of this length, and its place is saved after each. */
uint64_t budget_part_bytes(const struct budget *budget);

/* For a pass over a file of this size that is not charged yet. */
struct pass_bounds budget_bounds(struct budget *budget, uint64_t size);

#endif
