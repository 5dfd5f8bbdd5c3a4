/* Builds batches, runs them on whichever device is linked in, and compares with the oracle. */
#ifndef SUMFS_TESTS_UNIT_FIXTURE_H
#define SUMFS_TESTS_UNIT_FIXTURE_H

#include "kernels/device.h"

#define FIXTURE_MAX_HASH_JOBS 100000
#define FIXTURE_MAX_CIPHER_JOBS 3000
#define FIXTURE_MAX_PARITY_JOBS 1100

/* On both sides of a warp and of a thread block, and at no power of two. */
#define FIXTURE_BATCH_SIZES                                                                        \
    {                                                                                              \
        1, 31, 32, 33, 157, 513                                                                    \
    }

struct fixture {
    struct device *device;
    struct device_stream *stream;
    struct batch batch;
};

/*
 * Each adds a job over a copy of data, or over random bytes if that is NULL. What follows the data
 * is random too, as are a cipher job's key, nonce and associated data. The job encrypts.
 */
struct hash_job *fixture_add_hash(struct batch *batch, unsigned algs, const void *data,
                                  size_t length);
struct cipher_job *fixture_add_cipher(struct batch *batch, const void *data, size_t length);

/* Replaces the job's input with its ciphertext, and makes the job decrypt that. */
void fixture_make_decrypt(struct batch *batch, struct cipher_job *job);

/* Runs over poisoned results, and checks that nothing but the results was written. */
void fixture_run(struct fixture *fixture);

/* For whole messages, and for cipher jobs that are authentic and whose output was fetched. */
void fixture_check(const struct batch *batch);

/* fixture_run, fixture_check, and then an empty batch again. */
void fixture_finish(struct fixture *fixture);

void fixture_assert_hex(const uint8_t *bytes, const char *hex);

/* A cmocka set-up that empties the batch. */
int fixture_reset(void **state);

/* The groups of cases. Each returns the number that failed. */
int hash_cases_run(struct fixture *fixture);
int cipher_cases_run(struct fixture *fixture);
int parity_cases_run(struct fixture *fixture);

#define FIXTURE_TEST(name)                                                                         \
    cmocka_unit_test_prestate_setup_teardown(name, fixture_reset, NULL, fixture)

#endif
