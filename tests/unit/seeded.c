#include "tests/unit/seeded.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "kernels/digest.h"

static uint64_t next(void)
{
    static uint64_t seed, count;

    if (!count) {
        const char *text = getenv("SUMFS_TEST_SEED");

        if (!text || !text_decimal(&text, &seed))
            seed = clock_now_ns();
        fprintf(stderr, "SUMFS_TEST_SEED=%" PRIu64 "\n", seed);
    }

    uint64_t words[] = {seed, count++};
    return digest_xxh3(words, sizeof(words), 0);
}

uint32_t seeded_below(uint32_t limit)
{
    return (uint32_t)(next() % limit);
}

void seeded_fill(void *data, size_t length)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = next();

        memcpy((uint8_t *)data + at, &word, min_u64(sizeof(word), length - at));
    }
}
