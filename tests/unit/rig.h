/* Builds batches, runs them on whichever device is linked in, and compares with the oracle. */
#ifndef SUMFS_TESTS_UNIT_RIG_H
#define SUMFS_TESTS_UNIT_RIG_H

#include "kernels/device.h"

#define RIG_MAX_HASH_JOBS 100000
#define RIG_MAX_CIPHER_JOBS 3000

/* On both sides of a warp and of a thread block, and at no power of two. */
#define RIG_BATCH_SIZES                                                                            \
    {                                                                                              \
        1, 31, 32, 33, 157, 513                                                                    \
    }

struct rig {
    struct device *device;
    struct device_lane *lane;
    struct batch batch;
};

/*
 * Each adds a job over a copy of data, or over random bytes if that is NULL. What follows the data
 * is random too, as are a cipher job's key, nonce and associated data. The job encrypts.
 */
struct hash_job *rig_add_hash(struct batch *batch, unsigned algs, const void *data, size_t length);
struct cipher_job *rig_add_cipher(struct batch *batch, const void *data, size_t length);

/* Replaces the job's input with its ciphertext, and makes the job decrypt that. */
void rig_seal(struct batch *batch, struct cipher_job *job);

/* Runs over poisoned results, and checks that nothing but the results was written. */
void rig_run(struct rig *rig);

/* For whole messages, and for cipher jobs that are authentic and whose output was fetched. */
void rig_check(const struct batch *batch);

/* rig_run, rig_check, and then an empty batch again. */
void rig_finish(struct rig *rig);

void rig_assert_hex(const uint8_t *bytes, const char *hex);

/* A cmocka set-up that empties the batch. */
int rig_reset(void **state);

/* The groups of cases. Each returns the number that failed. */
int hash_cases_run(struct rig *rig);
int cipher_cases_run(struct rig *rig);

#define RIG_TEST(name) cmocka_unit_test_prestate_setup_teardown(name, rig_reset, NULL, rig)

#endif
