#include "kernels/sort.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

#define DIGIT_BITS 8
#define DIGITS (1U << DIGIT_BITS)
#define MAX_THREADS 64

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

static void run_shares(void *(*run)(void *), struct sort_share *shares, unsigned count)
{
    pthread_t threads[MAX_THREADS];
    unsigned started = 0;

    while (started + 1 < count &&
           pthread_create(&threads[started], NULL, run, &shares[started]) == 0)
        started++;
    for (unsigned i = started; i < count; i++)
        run(&shares[i]);
    while (started)
        pthread_join(threads[--started], NULL);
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
    unsigned count = (unsigned)max_u64(
        min_u64(min_u64(threads, MAX_THREADS), pairs->count / MIN_SHARE_PAIRS), 1);
    struct sort_share shares[MAX_THREADS];

    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        for (unsigned i = 0; i < count; i++) {
            size_t first = pairs->count * i / count, end = pairs->count * (i + 1) / count;

            shares[i] =
                (struct sort_share){pairs_slice(pairs, first, end - first), *spare, .shift = shift};
        }
        run_shares(count_digits, shares, count);
        if (!place_digits(shares, count, pairs->count))
            continue;
        run_shares(scatter, shares, count);
        pairs_swap(pairs, spare);
    }
}
