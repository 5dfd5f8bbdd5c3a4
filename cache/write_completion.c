#include "cache/write_completion.h"

#include <stdlib.h>

#include "batch/block_jobs.h"
#include "cache/pending.h"
#include "cache/read.h"

/* An extent in a batch. Its results count only for blocks that have not been written since. */
struct digest_request {
    struct reservation reservation;
    struct table *table;
    struct wait_group *table_users;
    uint64_t first;
    uint32_t generation;
    unsigned algs, jobs_per_block;
    uint64_t csums[];
};

/*
 * A table that has room for none of the mount's algorithms goes on with its own. Without a GPU,
 * only those are worth it that whole-file digests are folded from.
 */
static unsigned block_algs(const struct file *file, const struct table *table)
{
    unsigned shared = file->cache->options.algs & table_algs(table);

    if (batcher_backend(file->cache->batcher) == BACKEND_XXHASH)
        return shared & DIGEST_COMBINING;
    return shared ? shared : table_algs(table);
}

int completion_add_extent(struct file *file, struct write_completion *completion,
                          struct extent extent)
{
    const struct file_state *state = file->state;
    uint64_t block = block_bytes(file), count = div_round_up(extent.length, block);
    struct entry entries[IO_MAX_BLOCKS];
    uint64_t csum_change = 0;

    completion->table = state->table;
    completion->block_shift = state->record.block_shift;
    completion->generation = state->generation & ENTRY_GENERATION_MASK;
    for (uint64_t i = 0; i < count; i++) {
        entries[i].csum =
            block_csum(extent.data + i * block, min_u64(block, extent.length - i * block));
        entries[i].generation = completion->generation;
        entries[i].algs = 0;
    }

    int error = table_put(state->table, (struct blocks){extent.first, extent.first + count},
                          entries, &csum_change);
    state_note_entries(file->machine, csum_change);
    if (error || !block_algs(file, state->table))
        return error;

    if (extent.length % block)
        pending_defer_tail(file->pending);
    extent.length = round_down(extent.length, block);
    for (uint64_t i = 0; i < count && i < extent.length / block; i++)
        completion->csums[completion->csum_count++] = entries[i].csum;
    if (extent.length)
        completion->extents[completion->extent_count++] = extent;
    return 0;
}

static void deliver(struct reservation *reservation, const struct batch *batch, int error)
{
    struct digest_request *request = CONTAINER_OF(reservation, struct digest_request, reservation);
    struct entry entry = {.generation = request->generation, .algs = request->algs};
    struct wait_group *table_users = request->table_users;
    unsigned times = request->jobs_per_block;

    for (size_t i = 0; i < reservation->size.hash_jobs / times && !error; i++) {
        const struct digests *result = block_jobs_result(reservation, batch, i, times);

        entry.csum = request->csums[i];
        entry.strong = *result;
        if (entry.csum && !digests_differ(result, result + times - 1, entry.algs))
            table_add_digests(request->table, request->first + i, &entry);
    }
    free(request);
    wait_group_done(table_users);
}

/* If this fails, the digests are computed on request. */
static void send_to_batcher(struct file *file, const struct write_completion *completion,
                            struct extent extent, const uint64_t *csums, unsigned algs)
{
    struct batcher *batcher = file->cache->batcher;
    size_t block = (size_t)1 << completion->block_shift;
    size_t count = div_round_up(extent.length, block);
    unsigned times = algs & DIGEST_COMBINING ? 2 : 1;
    struct digest_request *request = malloc(sizeof(*request) + count * sizeof(*csums));

    if (!request)
        return;
    *request = (struct digest_request){
        .reservation = {.size = {.input_bytes = extent.length, .hash_jobs = count * times},
                        .deliver = deliver},
        .table = completion->table,
        .table_users = pending_table_users(file->pending),
        .first = extent.first,
        .generation = completion->generation,
        .algs = algs,
        .jobs_per_block = times,
    };
    memcpy(request->csums, csums, count * sizeof(*csums));

    struct reservation *reservation = &request->reservation;
    if (batcher_reserve(batcher, reservation) < 0) {
        free(request);
        return;
    }

    size_t input_offset = reservation->start.input_bytes;
    if (batcher_backend(batcher) == BACKEND_CUDA)
        batch_stream_in(reservation->batch, input_offset, extent.data, extent.length);
    else
        memcpy(reservation->batch->input + input_offset, extent.data, extent.length);
    for (size_t i = 0; i < count; i++)
        block_jobs_set(reservation, i, times,
                       (struct block_job){.offset = input_offset + i * block,
                                          .position = (extent.first + i) * block,
                                          .length = min_u64(block, extent.length - i * block),
                                          .algs = csums[i] ? algs : 0});
    wait_group_add(request->table_users);
    batcher_submit(batcher, reservation);
}

static void hash_in_place(const struct write_completion *completion, struct extent extent,
                          const uint64_t *csums, unsigned algs)
{
    size_t block = (size_t)1 << completion->block_shift;
    struct entry entry = {.generation = completion->generation, .algs = algs};

    for (size_t i = 0; i * block < extent.length; i++) {
        if (!(entry.csum = csums[i]))
            continue;
        digests_compute_block(algs, extent.data + i * block,
                              min_u64(block, extent.length - i * block), (extent.first + i) * block,
                              &entry.strong);
        table_add_digests(completion->table, extent.first + i, &entry);
    }
}

/* Returns the number of blocks. */
static size_t submit(struct file *file, const struct write_completion *completion,
                     const struct extent *extent, const uint64_t *csums)
{
    unsigned shift = completion->block_shift, algs = block_algs(file, completion->table);
    size_t step = algs & DIGEST_COMBINING ? (size_t)BLOCK_JOBS_MAX_TWICE << shift : extent->length;

    for (size_t at = 0; at < extent->length; at += step) {
        struct extent part = {extent->data + at, extent->first + (at >> shift),
                              min_u64(step, extent->length - at)};

        if (batcher_backend(file->cache->batcher) == BACKEND_XXHASH)
            hash_in_place(completion, part, csums + (at >> shift), algs);
        else
            send_to_batcher(file, completion, part, csums + (at >> shift), algs);
    }
    return div_round_up(extent->length, (size_t)1 << shift);
}

void completion_run(struct file *file, struct write_completion *completion)
{
    const uint64_t *csums = completion->csums;

    for (unsigned i = 0; i < completion->extent_count; i++)
        csums += submit(file, completion, &completion->extents[i], csums);
    streams_feed(file->streams, &completion->piece);
}

void completion_submit_tail(struct file *file)
{
    const struct file_state *state = file->state;
    uint64_t size = state->size, bad;

    if (!pending_take_tail(file->pending) || !state_is_protected(state) || !state->table ||
        size % block_bytes(file) == 0)
        return;

    struct blocks tail = one_block(block_at(file, size));
    uint8_t *buffer = malloc(block_bytes(file));
    struct entry entry;
    if (buffer && table_get(state->table, tail, &entry) == 0 &&
        read_blocks(file, tail, buffer, &bad) == 0) {
        struct write_completion completion = {
            .table = state->table,
            .block_shift = state->record.block_shift,
            .generation = entry.generation,
        };
        struct extent extent = {buffer, tail.first, blocks_length(file, tail, size)};

        submit(file, &completion, &extent, &entry.csum);
    }
    free(buffer);
}

void completion_collect_streams(struct file *file)
{
    struct digests digests;

    if (state_is_complete(file->state))
        state_add_digests(file->machine,
                          streams_digests(file->streams, file->state->size, &digests), &digests);
}

void completion_finish_all(struct file *file)
{
    completion_submit_tail(file);
    pending_drain(file->pending);
    completion_collect_streams(file);
}
