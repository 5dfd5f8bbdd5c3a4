#include "scrub/budget.h"

#include "base/clock.h"
#include "base/util.h"
#include "scrub/interrupt.h"

#define PART_MAX_BYTES (64 * MIB)
#define PART_MIN_BYTES (64 * KIB)
#define PARTS_PER_SECOND 4

/* So much idle time may be made up for, since a sleep always lasts a little too long. */
#define CREDIT_NS (50 * MILLISECOND_NS)
#define INTERRUPT_POLL_NS (50 * MILLISECOND_NS)

void budget_init(struct budget *budget)
{
    *budget = (struct budget){.paid_ns = clock_now_ns()};
    pthread_mutex_init(&budget->lock, NULL);
    pthread_cond_init(&budget->refunded, NULL);
}

void budget_destroy(struct budget *budget)
{
    pthread_cond_destroy(&budget->refunded);
    pthread_mutex_destroy(&budget->lock);
}

static bool is_over(const struct budget *budget)
{
    return interrupt_signal() || (budget->end_ns && clock_now_ns() >= budget->end_ns);
}

bool budget_wait(struct budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    while (budget->bytes_per_second && clock_now_ns() < budget->paid_ns && !is_over(budget))
        clock_wait_until(&budget->refunded, &budget->lock,
                         min_u64(budget->paid_ns, clock_now_ns() + INTERRUPT_POLL_NS));
    pthread_mutex_unlock(&budget->lock);
    return !is_over(budget);
}

static uint64_t time_for(const struct budget *budget, uint64_t bytes)
{
    double ns =
        budget->bytes_per_second ? (double)bytes / (double)budget->bytes_per_second * SECOND_NS : 0;

    return ns < 1e18 ? (uint64_t)ns : (uint64_t)1e18;
}

void budget_charge(struct budget *budget, uint64_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    budget->charged_bytes += bytes;
    budget->paid_ns =
        max_u64(budget->paid_ns, clock_now_ns() - CREDIT_NS) + time_for(budget, bytes);
    pthread_mutex_unlock(&budget->lock);
}

void budget_correct(struct budget *budget, uint64_t charged_bytes, uint64_t read_bytes)
{
    if (charged_bytes == read_bytes)
        return;
    pthread_mutex_lock(&budget->lock);
    budget->charged_bytes += read_bytes - charged_bytes;
    budget->paid_ns += time_for(budget, read_bytes) - time_for(budget, charged_bytes);
    pthread_cond_broadcast(&budget->refunded);
    pthread_mutex_unlock(&budget->lock);
}

uint64_t budget_bytes_charged(struct budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    uint64_t bytes = budget->charged_bytes;
    pthread_mutex_unlock(&budget->lock);
    return bytes;
}

uint64_t budget_bytes_left(struct budget *budget)
{
    if (!budget->bytes)
        return UINT64_MAX;
    return budget->bytes - min_u64(budget_bytes_charged(budget), budget->bytes);
}

uint64_t budget_part_bytes(const struct budget *budget)
{
    uint64_t bytes = round_down(budget->bytes_per_second / PARTS_PER_SECOND, PART_MIN_BYTES);

    return budget->bytes_per_second ? min_u64(max_u64(bytes, PART_MIN_BYTES), PART_MAX_BYTES)
                                    : PART_MAX_BYTES;
}

struct pass_bounds budget_bounds(struct budget *budget, uint64_t size)
{
    uint64_t left = budget_bytes_left(budget);
    /* A file that no run has room for would otherwise never be recorded. */
    bool is_excused = size > budget->bytes && left > budget->bytes / 2;

    return (struct pass_bounds){
        /* The pauses between files keep small ones to the rate. */
        .bytes_per_second = size > budget_part_bytes(budget) ? budget->bytes_per_second : 0,
        .end_ns = budget->end_ns,
        .size_below = budget->bytes && !is_excused ? left + 1 : 0,
    };
}
