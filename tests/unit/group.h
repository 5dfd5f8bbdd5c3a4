/* Random data with the oracle's parity for it, and random damage to one of its stripes. */
#ifndef SUMFS_TESTS_UNIT_GROUP_H
#define SUMFS_TESTS_UNIT_GROUP_H

#include "kernels/erasure.h"

struct group {
    struct erasure_code code;
    uint32_t data_shards; /* the last column may be short */
    size_t parity_bytes;
    uint8_t *data, *parity;
};

/* Any valid code of up to these many stripes and rows. */
struct erasure_code group_random_code(uint32_t max_stripes, uint32_t max_rows);

/* The last column is short by any number of shards that leaves it one. */
void group_init(struct group *group, struct erasure_code code);
void group_destroy(struct group *group);

/* Distinct columns and rows, in any order. count is cut down to what the code can bear. */
struct erasures group_random_erasures(const struct erasure_code *code, uint32_t count);

/* For a code of one stripe: that stripe, with parity in the places of the lost shards. */
void group_damage(const struct group *group, const struct erasures *erasures, uint8_t *stripe);

/* Each fails the test, and names the code and the first shard that is wrong. */
void group_assert_parity(const struct group *group, const uint8_t *parity);
void group_assert_rebuilt(const struct group *group, const struct erasures *erasures,
                          const uint8_t *rebuilt);

#endif
