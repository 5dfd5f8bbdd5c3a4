/* Random test input that can be made again: the seed is printed, and SUMFS_TEST_SEED sets it. */
#ifndef SUMFS_TESTS_UNIT_SEEDED_H
#define SUMFS_TESTS_UNIT_SEEDED_H

#include <stddef.h>
#include <stdint.h>

/* For one thread. The first call picks the seed. */
uint32_t seeded_below(uint32_t limit);
void seeded_fill(void *data, size_t length);

#endif
