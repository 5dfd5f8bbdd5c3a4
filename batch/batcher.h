/*
 * One bounded ring of batches for all files, and the choice of who runs each: the GPU or the CPU.
 *
 * A producer reserves room in the batch that is being filled, fills it with no lock held, and
 * submits it. The batch leaves when it is full, when a few milliseconds have passed, or when
 * someone waits.
 */
#ifndef SUMFS_BATCH_BATCHER_H
#define SUMFS_BATCH_BATCHER_H

#include "batch/arena.h"
#include "kernels/batch.h"

enum backend {
    BACKEND_AUTO,
    BACKEND_CUDA,
    BACKEND_CPU,
    BACKEND_XXHASH,
};

#define BACKENDS 4

const char *backend_name(enum backend backend);

/* Returns the back end, or -EINVAL. */
int backend_by_name(const char *name);

struct batcher_options {
    enum backend backend;
    bool ciphers; /* it will serve an encrypted volume */
    /*
     * For a command: auto is xxhash until batcher_expect has announced enough work, and then keeps
     * the GPU. Otherwise auto takes it on demand, and gives it back when idle.
     */
    bool deferred;
};

struct batcher_status {
    enum backend backend; /* never auto; cuda with a GPU on demand, and cpu once that has failed */
    uint64_t queue_depth; /* extents waiting or running */
    uint64_t gpu_bytes, cpu_bytes; /* given strong digests in batches */
    uint64_t gpu_cipher_bytes;
    uint64_t gpu_parity_bytes; /* encoded or rebuilt */
    char device[64];           /* empty without one */
    char failure[192];         /* why the GPU was given up; empty if it was not */
};

struct batcher;

/* Call it after any fork. Logs one line on failure, as for cuda without a GPU. */
int batcher_open(struct batcher **out, const struct batcher_options *options);

/* Every reservation must have been delivered. Accepts NULL. */
void batcher_close(struct batcher *batcher);

/* Announces a file that will need these digests. The GPU starts in the background when it pays. */
void batcher_expect(struct batcher *batcher, uint64_t bytes, unsigned algs);

/* Says how many files wait their turn, which are taken to be like those announced so far. */
void batcher_expect_more(struct batcher *batcher, unsigned files);

/*
 * For each of this many busy threads, with no lock held. CUDA starts up to twice as fast with a
 * core to itself, so if they take every core, one of them sleeps until it has started.
 */
void batcher_yield_core(struct batcher *batcher, unsigned threads);

/* Sleeps while the GPU starts, but only in the first second of that. No lock may be held. */
void batcher_await_start(struct batcher *batcher);

void batcher_status(struct batcher *batcher, struct batcher_status *status);

/* The back end at work. Unlike the status, it is cpu while a GPU on demand is not held. */
enum backend batcher_backend(struct batcher *batcher);

/* The back end that was asked for. */
enum backend batcher_policy(const struct batcher *batcher);

/* Whether the CPU's cache is too small to hold the ring from one use to the next. */
bool batcher_is_cold(const struct batcher *batcher);

/*
 * Claims zeroed accumulators on the GPU, which the caller zeroes again, by fetching them, before it
 * releases them. The GPU is held meanwhile. Returns false if none is at work or it has no room.
 */
bool batcher_claim_accumulators(struct batcher *batcher, struct arena_claim *claim, size_t bytes);
void batcher_release_accumulators(struct batcher *batcher, struct arena_claim *claim);

/* Input of at least this size starts at a multiple of it, so that a disk can write it there. */
#define RESERVE_PAGE_BYTES 4096

/* The most that one reservation may take of each area, and of each kind of job. */
#define RESERVE_MAX_BYTES ((size_t)264 * RESERVE_PAGE_BYTES)
#define RESERVE_MAX_JOBS 264
#define RESERVE_MAX_SHARDS ERASURE_MAX_ROWS

/* The submitter waits for the result, so the batch leaves at once. */
#define RESERVE_URGENT 1U
/* The output area is wanted back. */
#define RESERVE_OUTPUT 2U
/* The submitting thread runs the jobs itself, while the data is in its cache. Only hash jobs. */
#define RESERVE_HERE 4U
/* As RESERVE_HERE if the ring stays full for a moment, instead of waiting on for room. */
#define RESERVE_OR_HERE 8U

struct reservation {
    /* Set by the producer. */
    struct batch_size size;
    unsigned flags;
    uint64_t hashed_bytes; /* for the status; may be set until the submission */
    /*
     * Called once, on any thread, and may free the reservation. batch need not be the one that was
     * filled. It must take no lock that a thread can hold while it reserves.
     */
    void (*deliver)(struct reservation *reservation, const struct batch *batch, int error);

    /* Set by batcher_reserve: the reservation's room in each array of the batch starts at start. */
    struct batch *batch;
    struct batch_size start;

    bool by_gpu; /* set for deliver; without it, no job encoded or fetched */

    struct slot *slot;
    struct reservation *next;
};

/* Waits while the ring is full. Take any lock first: the whole batch waits for the submission. */
int batcher_reserve(struct batcher *batcher, struct reservation *reservation);

/* Every reserved job must have been filled in, if only with one of no length. */
void batcher_submit(struct batcher *batcher, struct reservation *reservation);

/* Sends the batch that is being filled on its way. */
void batcher_flush(struct batcher *batcher);

#endif
