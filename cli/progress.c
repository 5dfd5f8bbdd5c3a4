#include "cli/progress.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "cli/units.h"
#include "scrub/size_estimate.h"

#define REDRAW_NS (200 * MILLISECOND_NS)

struct progress {
    struct scrub_ctx *ctx;
    struct size_estimate *estimate;
    pthread_t thread;
    sem_t stop;
    bool drawn; /* guarded by the lock of stderr */

    /* The last moment with nothing done, so that typing a passphrase does not lower the rate. */
    uint64_t start_ns;
};

static void format_outlook(char *text, size_t capacity, uint64_t done, uint64_t total, double rate)
{
    uint64_t left = total - min_u64(done, total);
    double seconds = (double)left / rate;
    unsigned whole = seconds < 1e9 ? (unsigned)seconds : 1000000000;

    snprintf(text, capacity, ", %.0f%%, %u:%02u:%02u left",
             100 * (double)done / (double)(done + left), whole / 3600, whole / 60 % 60, whole % 60);
}

static void draw(struct progress *progress)
{
    struct totals totals = scrub_progress(progress->ctx);
    char line[160], outlook[48] = "";
    struct winsize window = {0};
    uint64_t total_bytes;

    if (!totals.bytes_done && !totals.files) {
        progress->start_ns = clock_now_ns();
        return;
    }

    double rate = (double)totals.bytes_done * 1e9 / (double)(clock_now_ns() - progress->start_ns);
    if (totals.bytes_done && size_estimate_total(progress->estimate, &total_bytes))
        format_outlook(outlook, sizeof(outlook), totals.bytes_done, total_bytes, rate);
    snprintf(line, sizeof(line), "%" PRIu64 " files, %s, %s/s%s", totals.files,
             units_size(totals.bytes_done).text, units_size(rate < 1e18 ? (uint64_t)rate : 0).text,
             outlook);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    flockfile(stderr);
    /* A line that wrapped could not be drawn over. */
    fprintf(stderr, "%.*s" PROGRESS_ERASE_TO_END "\r", window.ws_col ? window.ws_col - 1 : 79,
            line);
    progress->drawn = true;
    funlockfile(stderr);
}

static void *keep_drawing(void *context)
{
    struct progress *progress = context;

    for (;;) {
        struct timespec deadline = clock_timespec(clock_now_ns() + REDRAW_NS);

        if (sem_clockwait(&progress->stop, CLOCK_MONOTONIC, &deadline) == 0)
            return NULL;
        draw(progress);
    }
}

static void free_progress(struct progress *progress)
{
    size_estimate_stop(progress->estimate);
    sem_destroy(&progress->stop);
    free(progress);
}

struct progress *progress_start(struct scrub_ctx *ctx, const struct plan *plan)
{
    struct progress *progress = isatty(STDERR_FILENO) ? malloc(sizeof(*progress)) : NULL;

    if (!progress)
        return NULL;
    *progress = (struct progress){
        .ctx = ctx, .estimate = size_estimate_start(plan), .start_ns = clock_now_ns()};
    sem_init(&progress->stop, 0, 0);
    if (pthread_create(&progress->thread, NULL, keep_drawing, progress) == 0)
        return progress;
    free_progress(progress);
    return NULL;
}

void progress_stop(struct progress *progress)
{
    if (!progress)
        return;
    sem_post(&progress->stop);
    pthread_join(progress->thread, NULL);
    progress_lock_and_hide(progress);
    progress_unlock(progress);
    free_progress(progress);
}

void progress_lock_and_hide(struct progress *progress)
{
    if (!progress)
        return;
    flockfile(stderr);
    if (progress->drawn)
        fputs(PROGRESS_ERASE_TO_END, stderr);
    progress->drawn = false;
}

void progress_unlock(struct progress *progress)
{
    if (progress)
        funlockfile(stderr);
}
