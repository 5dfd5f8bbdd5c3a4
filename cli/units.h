/* Sizes and times as people read them. */
#ifndef SUMFS_CLI_UNITS_H
#define SUMFS_CLI_UNITS_H

#include <stdint.h>

struct units_text {
    char text[32];
};

/* As "1.5 GiB". */
struct units_text units_size(uint64_t bytes);

/* As "2030-01-31T23:59:59Z", from nanoseconds since 1970. */
struct units_text units_time(int64_t ns);

#endif
