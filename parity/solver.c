#include "parity/solver.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"
#include "base/wait_group.h"

static void gather(const struct erasure_code *code, const struct stripe_system *system,
                   uint8_t *stripe)
{
    for (size_t column = 0; column < code->data_columns; column++)
        memcpy(stripe + column * SHARD_BYTES, system->shards[column], SHARD_BYTES);
}

static void scatter(const struct stripe_system *system, const uint8_t *rebuilt)
{
    for (size_t i = 0; i < system->erasures.count; i++)
        memcpy(system->rebuilt[i], rebuilt + i * SHARD_BYTES, SHARD_BYTES);
}

int solver_run_here(const struct erasure_code *code, const struct stripe_system *systems,
                    size_t count)
{
    size_t stripe_bytes = (size_t)code->data_columns * SHARD_BYTES;
    uint8_t *stripe = malloc(stripe_bytes + (size_t)code->parity_rows * SHARD_BYTES);
    int error = stripe ? 0 : -ENOMEM;

    for (const struct stripe_system *system = systems; !error && system < systems + count; system++)
        if (system->erasures.count) {
            gather(code, system, stripe);
            if (!(error = erasure_decode(code, &system->erasures, stripe, stripe + stripe_bytes)))
                scatter(system, stripe + stripe_bytes);
        }
    free(stripe);
    return error;
}

struct request {
    struct reservation reservation;
    const struct stripe_system *system;
    struct wait_group *outstanding;
    int error;
};

static void deliver(struct reservation *reservation, const struct batch *batch, int error)
{
    struct request *request = CONTAINER_OF(reservation, struct request, reservation);

    if (!(request->error = error))
        scatter(request->system, batch->shards + reservation->start.shard_bytes);
    wait_group_done(request->outstanding);
}

static void submit(struct batcher *batcher, const struct erasure_code *code,
                   struct request *request)
{
    struct reservation *reservation = &request->reservation;

    reservation->size.input_bytes = (size_t)code->data_columns * SHARD_BYTES;
    reservation->size.parity_jobs = 1;
    reservation->size.shard_bytes = (size_t)request->system->erasures.count * SHARD_BYTES;
    reservation->deliver = deliver;
    if ((request->error = batcher_reserve(batcher, reservation)))
        return;
    gather(code, request->system, reservation->batch->input + reservation->start.input_bytes);
    reservation->batch->parity_jobs[reservation->start.parity_jobs] = (struct parity_job){
        .input_offset = (uint32_t)reservation->start.input_bytes,
        .shards_offset = (uint32_t)reservation->start.shard_bytes,
        .kind = PARITY_DECODE,
        .code = *code,
        .erasures = request->system->erasures,
    };
    wait_group_add(request->outstanding);
    batcher_submit(batcher, reservation);
}

int solver_run_batched(struct batcher *batcher, const struct erasure_code *code,
                       const struct stripe_system *systems, size_t count)
{
    struct request requests[SOLVER_MAX_STRIPES];
    struct wait_group outstanding;
    int error = 0;

    wait_group_init(&outstanding);
    for (size_t i = 0; i < count; i++) {
        requests[i] = (struct request){.system = &systems[i], .outstanding = &outstanding};
        if (systems[i].erasures.count)
            submit(batcher, code, &requests[i]);
    }
    batcher_flush(batcher);
    wait_group_wait(&outstanding, 0);
    wait_group_destroy(&outstanding);
    for (size_t i = 0; i < count && !error; i++)
        error = requests[i].error;
    return error;
}
