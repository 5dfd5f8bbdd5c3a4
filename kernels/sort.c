#include "kernels/sort.h"

#include <stdbool.h>
#include <string.h>

#include "base/parallel.h"

#define DIGIT_BITS 8
#define DIGITS (1U << DIGIT_BITS)

/* A thread takes about as long to start as this many pairs take in a pass. */
#define MIN_SHARE_PAIRS 32768

/* One thread's run of the pairs, in the pass for one digit. */
struct sort_share {
    struct pairs from, to;
    unsigned shift;
    size_t places[DIGITS]; /* first how many it has of each digit, then where they go */
};

static void *count_digits(void *context)
{
    struct sort_share *share = context;
    size_t counts[DIGITS] = {0};

    for (size_t i = 0; i < share->from.count; i++)
        counts[share->from.keys[i] >> share->shift & (DIGITS - 1)]++;
    memcpy(share->places, counts, sizeof(counts));
    return NULL;
}

static void *scatter(void *context)
{
    struct sort_share share = *(struct sort_share *)context;

    for (size_t i = 0; i < share.from.count; i++) {
        size_t place = share.places[share.from.keys[i] >> share.shift & (DIGITS - 1)]++;

        share.to.keys[place] = share.from.keys[i];
        share.to.values[place] = share.from.values[i];
    }
    return NULL;
}

/* Returns false if all keys have the same digit, so that there is nothing to move. */
static bool place_digits(struct sort_share *shares, unsigned count, size_t total)
{
    size_t place = 0;

    for (unsigned digit = 0; digit < DIGITS; digit++) {
        size_t first = place;

        for (unsigned i = 0; i < count; i++) {
            size_t found = shares[i].places[digit];

            shares[i].places[digit] = place;
            place += found;
        }
        if (place - first == total)
            return false;
    }
    return true;
}

void sort_on_cpu(struct pairs *pairs, struct pairs *spare, unsigned threads)
{
    unsigned count = parallel_share_count(pairs->count, MIN_SHARE_PAIRS, threads);
    struct sort_share shares[PARALLEL_MAX_SHARES];

    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        for (unsigned i = 0; i < count; i++)
            shares[i] = (struct sort_share){pairs_share(pairs, i, count), *spare, .shift = shift};
        parallel_run(count_digits, shares, sizeof(*shares), count);
        if (!place_digits(shares, count, pairs->count))
            continue;
        parallel_run(scatter, shares, sizeof(*shares), count);
        pairs_swap(pairs, spare);
    }
}
