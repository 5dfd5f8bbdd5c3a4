#include "parity/encoder.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/wait_group.h"
#include "parity/column_sums.h"

/* All encoders together keep this much parity in memory, apart from those with very little. */
#define BUDGET_BYTES (512 * MIB)
#define UNCOUNTED_BYTES (1 * MIB)

/* So little parity comes back with the group's last data, which saves a trip to the GPU. */
#define EARLY_FETCH_SHARDS 64

struct encoder {
    struct read_filter filter;
    struct extra_jobs jobs;
    struct batcher *batcher;
    struct group group;
    struct checks checks;
    uint8_t *parity;     /* with the GPU, NULL until it is fetched */
    size_t budget_bytes; /* what it has taken of the budget */
    uint32_t taken;      /* the data shards before this one have been read or left out */

    bool on_gpu;
    struct arena_claim accumulators;
    uint32_t described; /* the same for jobs */
    bool must_fetch;    /* the accumulators may be other than zeros */
    atomic_bool incomplete;
    struct column_sums sums;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    size_t used_bytes;
} budget = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static bool allocate_parity(struct encoder *encoder)
{
    size_t bytes = group_parity_bytes(&encoder->group);

    if (bytes > UNCOUNTED_BYTES) {
        pthread_mutex_lock(&budget.lock);
        while (budget.used_bytes && budget.used_bytes + bytes > BUDGET_BYTES)
            pthread_cond_wait(&budget.freed, &budget.lock);
        budget.used_bytes += encoder->budget_bytes = bytes;
        pthread_mutex_unlock(&budget.lock);
    }
    return (encoder->parity = calloc(1, bytes)) != NULL;
}

static void free_parity(struct encoder *encoder)
{
    free(encoder->parity);
    if (!encoder->budget_bytes)
        return;
    pthread_mutex_lock(&budget.lock);
    budget.used_bytes -= encoder->budget_bytes;
    pthread_cond_broadcast(&budget.freed);
    pthread_mutex_unlock(&budget.lock);
}

/* Apart from the column sums: going between xxHash's AVX and their SSE takes as long as a shard. */
static void set_checks(struct encoder *encoder, uint32_t first, uint32_t count,
                       const uint8_t *shards)
{
    for (size_t i = 0; i < count; i++)
        checks_set(&encoder->checks, first + (uint32_t)i, shards + i * SHARD_BYTES);
}

static void take_shards(struct encoder *encoder, uint32_t first, uint32_t count,
                        const uint8_t *shards)
{
    set_checks(encoder, first, count, shards);
    if (encoder->on_gpu)
        column_sums_add(&encoder->sums, &encoder->group.code, first, count, shards);
    else
        erasure_encode(&encoder->group.code, first, count, shards, encoder->parity);
    encoder->taken = first + count;
}

static ssize_t read_and_take(struct read_filter *filter, const struct content *content,
                             uint8_t *buffer, size_t length, uint64_t offset)
{
    struct encoder *encoder = CONTAINER_OF(filter, struct encoder, filter);
    ssize_t got = direct_read(content->direct, content->inode.fd, buffer, length, offset);
    uint32_t first = group_shard_at(&encoder->group, offset);
    uint32_t end = first + (uint32_t)(length / SHARD_BYTES);
    /* A cipher page that lies in two chunks is read twice. */
    uint32_t fresh = (uint32_t)max_u64(first, encoder->taken);

    if (got != (ssize_t)length)
        return got;
    if (fresh < end)
        take_shards(encoder, fresh, end - fresh, buffer + (size_t)(fresh - first) * SHARD_BYTES);
    if (length % SHARD_BYTES) {
        uint8_t last[SHARD_BYTES] = {0};

        memcpy(last, buffer + round_down(length, SHARD_BYTES), length % SHARD_BYTES);
        take_shards(encoder, end, 1, last);
    }
    return got;
}

static struct parity_job *jobs_of(const struct reservation *reservation, const struct batch *batch)
{
    return batch->parity_jobs + reservation->start.parity_jobs;
}

static void describe_job(const struct encoder *encoder, struct parity_job *job,
                         enum parity_job_kind kind, uint32_t first, uint32_t count)
{
    *job = (struct parity_job){
        .accumulator_offset = encoder->accumulators.offset,
        .kind = count ? kind : PARITY_NOTHING,
        .first = first,
        .count = count,
        .code = encoder->group.code,
    };
}

/* A fetch is a reservation's last parity job, and fills its room for shards. */
static void describe_fetch(const struct encoder *encoder, const struct reservation *reservation,
                           uint32_t first)
{
    struct parity_job *job =
        jobs_of(reservation, reservation->batch) + reservation->size.parity_jobs - 1;

    describe_job(encoder, job, PARITY_FETCH, first,
                 (uint32_t)(reservation->size.shard_bytes / SHARD_BYTES));
    job->shards_offset = (uint32_t)reservation->start.shard_bytes;
}

static void plan_jobs(struct extra_jobs *jobs, struct reservation *reservation, bool last)
{
    struct encoder *encoder = CONTAINER_OF(jobs, struct encoder, jobs);
    bool fetches = last && group_parity_shards(&encoder->group) <= EARLY_FETCH_SHARDS &&
                   allocate_parity(encoder);

    reservation->size.input_bytes = round_up(reservation->size.input_bytes, SHARD_BYTES);
    reservation->size.parity_jobs = 1 + fetches;
    reservation->size.shard_bytes = fetches ? group_parity_bytes(&encoder->group) : 0;
}

static void describe_jobs(struct extra_jobs *jobs, const struct reservation *reservation,
                          uint64_t stored_offset)
{
    struct encoder *encoder = CONTAINER_OF(jobs, struct encoder, jobs);
    const struct group *group = &encoder->group;
    struct parity_job *job = jobs_of(reservation, reservation->batch);
    uint32_t start =
        stored_offset == NO_INPUT ? encoder->taken : group_shard_at(group, stored_offset);
    uint32_t first = (uint32_t)min_u64(max_u64(start, encoder->described), encoder->taken);

    describe_job(encoder, job, PARITY_ENCODE, first, encoder->taken - first);
    if (job->count) {
        size_t bytes = group_shard_range(group, encoder->taken - 1).end -
                       group_shard_range(group, first).start;

        job->input_offset =
            (uint32_t)(reservation->start.input_bytes + (size_t)(first - start) * SHARD_BYTES);
        memset(reservation->batch->input + job->input_offset + bytes, 0, -bytes % SHARD_BYTES);
    }
    if (stored_offset == NO_INPUT)
        encoder->incomplete = true;
    encoder->described = encoder->taken;
    encoder->must_fetch = !reservation->size.shard_bytes;
    if (reservation->size.shard_bytes)
        describe_fetch(encoder, reservation, 0);
}

static void deliver_jobs(struct extra_jobs *jobs, const struct reservation *reservation,
                         const struct batch *batch)
{
    struct encoder *encoder = CONTAINER_OF(jobs, struct encoder, jobs);
    const struct parity_job *job = jobs_of(reservation, batch) + reservation->size.parity_jobs - 1;

    if (!reservation->by_gpu)
        encoder->incomplete = true;
    else if (job->kind == PARITY_FETCH && encoder->parity)
        memcpy(encoder->parity + (size_t)job->first * SHARD_BYTES,
               batch->shards + job->shards_offset, reservation->size.shard_bytes);
}

struct fetch {
    struct reservation reservation;
    struct encoder *encoder;
    struct wait_group *outstanding;
};

static void deliver_fetch(struct reservation *reservation, const struct batch *batch, int error)
{
    struct fetch *fetch = CONTAINER_OF(reservation, struct fetch, reservation);

    (void)error; /* only the CPU has any */
    deliver_jobs(&fetch->encoder->jobs, reservation, batch);
    wait_group_done(fetch->outstanding);
}

/* Zeroes the accumulators, and brings back what they held if there is memory for it. */
static void fetch_parity(struct encoder *encoder)
{
    struct fetch fetches[8];
    struct wait_group outstanding;
    uint32_t shards = group_parity_shards(&encoder->group), first = 0;

    wait_group_init(&outstanding);
    while (first < shards) {
        for (size_t i = 0; i < ARRAY_LENGTH(fetches) && first < shards; i++) {
            size_t count = min_u64(shards - first, RESERVE_MAX_SHARDS);
            struct reservation *reservation = &fetches[i].reservation;

            fetches[i] = (struct fetch){.encoder = encoder, .outstanding = &outstanding};
            reservation->size.parity_jobs = 1;
            reservation->size.shard_bytes = count * SHARD_BYTES;
            reservation->flags = RESERVE_URGENT;
            reservation->deliver = deliver_fetch;
            if (batcher_reserve(encoder->batcher, reservation) == 0) {
                describe_fetch(encoder, reservation, first);
                wait_group_add(&outstanding);
                batcher_submit(encoder->batcher, reservation);
            } else {
                encoder->incomplete = true;
            }
            first += (uint32_t)count;
        }
        wait_group_wait(&outstanding, 0);
    }
    wait_group_destroy(&outstanding);
    encoder->must_fetch = false;
}

struct encoder *encoder_new(struct batcher *batcher, const struct group *group, bool may_use_gpu)
{
    struct encoder *encoder = calloc(1, sizeof(*encoder));

    if (!encoder)
        return NULL;
    encoder->filter = (struct read_filter){read_and_take};
    encoder->jobs = (struct extra_jobs){plan_jobs, describe_jobs, deliver_jobs};
    encoder->batcher = batcher;
    encoder->group = *group;
    encoder->on_gpu = may_use_gpu && batcher_claim_accumulators(batcher, &encoder->accumulators,
                                                                group_parity_bytes(group));
    if (checks_init(&encoder->checks, &encoder->group) == 0 &&
        (encoder->on_gpu || allocate_parity(encoder)))
        return encoder;
    encoder_free(encoder);
    return NULL;
}

struct read_filter *encoder_filter(struct encoder *encoder)
{
    return &encoder->filter;
}

struct extra_jobs *encoder_jobs(struct encoder *encoder)
{
    return encoder->on_gpu ? &encoder->jobs : NULL;
}

int encoder_finish(struct encoder *encoder)
{
    const struct erasure_code *code = &encoder->group.code;

    if (!encoder->parity && !allocate_parity(encoder))
        return -ENOMEM;
    if (encoder->must_fetch)
        fetch_parity(encoder);
    if (encoder->incomplete)
        return ENCODER_NEEDS_CPU;
    set_checks(encoder, encoder->group.data_shards, erasure_parity_shards(code), encoder->parity);
    if (!encoder->on_gpu)
        return 0;
    column_sums_add(&encoder->sums, code, code->stripes * code->data_columns,
                    erasure_parity_shards(code), encoder->parity);
    return column_sums_agree(&encoder->sums, code) ? 0 : ENCODER_GPU_WRONG;
}

int encoder_write(struct encoder *encoder, const struct parity_file *file,
                  struct parity_header *header)
{
    checks_finish(&encoder->checks, header->summary);
    return parity_write_region(file, header, &encoder->checks, encoder->parity);
}

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    if (encoder->must_fetch)
        fetch_parity(encoder);
    if (encoder->on_gpu)
        batcher_release_accumulators(encoder->batcher, &encoder->accumulators);
    free_parity(encoder);
    checks_destroy(&encoder->checks);
    free(encoder);
}
