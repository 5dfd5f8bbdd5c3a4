/* Keeping a pass within the rate, the time and the size that it was given. */
#include "base/clock.h"
#include "cache/pass_steps.h"

#define CANCEL_POLL_NS (50 * MILLISECOND_NS)

/* A step that moves on by more has skipped a hole. */
#define STEP_MAX_BYTES MIB

static bool is_out_of_time(const struct pass *pass)
{
    uint64_t end_ns = pass->request.bounds.end_ns;

    return end_ns && !pass_is_partial(pass) && clock_now_ns() >= end_ns;
}

int pass_check_bounds(const struct pass *pass)
{
    uint64_t size_below = pass->request.bounds.size_below;

    if (size_below && !pass_is_partial(pass) && pass->plan.size >= size_below)
        return PASS_TOO_LARGE;
    return 0;
}

int pass_keep_pace(struct pass *pass, uint64_t advance)
{
    uint64_t rate = pass->request.bounds.bytes_per_second, due_ns = 0;

    /* The pauses between parts keep those to the rate. */
    if (rate && !pass_is_partial(pass)) {
        uint64_t step = min_u64(advance, STEP_MAX_BYTES);
        uint64_t bytes = atomic_fetch_add(&pass->paced_bytes, step) + step;

        due_ns = pass->began_ns + (uint64_t)((double)bytes / (double)rate * SECOND_NS);
    }
    for (uint64_t now_ns; !is_out_of_time(pass);) {
        if (!due_ns || (now_ns = clock_now_ns()) >= due_ns || is_cancelled(pass->cancel))
            return 0;
        clock_sleep(min_u64(due_ns - now_ns, CANCEL_POLL_NS));
    }
    return PASS_OUT_OF_TIME;
}
