#include "verify/chunk.h"

#include <stdlib.h>

#include "batch/cipher.h"

/* Data for the GPU is read in pieces that stay in a core's own cache. */
#define PIECE_BYTES (256 * KIB)

/* Under auto, a longer file gets block digests even without a GPU, so all cores can verify it. */
#define LONG_FILE_BYTES (64 * MIB)

static size_t block_count(const struct chunk *chunk)
{
    return chunk->blocks.end - chunk->blocks.first;
}

static struct range all_of(const struct chunk *chunk)
{
    return (struct range){0, chunk->length};
}

static struct range block_of(const struct chunk *chunk, size_t i)
{
    unsigned shift = chunk->plan->block_shift;

    return (struct range){i << shift, min_u64((i + 1) << shift, chunk->length)};
}

static void widen(const struct chunk *chunk, struct range *range, struct range part)
{
    if (range->start == range->end)
        range->start = chunk->offset + part.start;
    range->start = min_u64(range->start, chunk->offset + part.start);
    range->end = max_u64(range->end, chunk->offset + part.end);
}

static void note_mismatch(struct chunk *chunk, struct range part)
{
    widen(chunk, &chunk->mismatch, part);
}

static void note_failure(struct chunk *chunk)
{
    chunk->failed = true;
    note_mismatch(chunk, all_of(chunk));
}

/* A strong digest that matches vouches for the block, and saves the CPU its XXH3. No CRC does. */
static bool is_compared_by_digest(const struct chunk *chunk, size_t i)
{
    return chunk->plan->comparison == COMPARE_DIGESTS &&
           (chunk->block_plans[i].algs & ~DIGEST_CRCS);
}

/* Returns whether any block needs a strong digest. */
static bool plan_blocks(struct chunk *chunk, const struct record *record)
{
    const struct verify_plan *plan = chunk->plan;
    bool compared = plan->comparison != COMPARE_NOTHING, strong = verify_folded_algs(plan);
    bool worth_it =
        batcher_backend(plan->batcher) != BACKEND_XXHASH || plan->size > LONG_FILE_BYTES;
    unsigned wanted = plan->block_algs & (worth_it ? DIGEST_STRONG : DIGEST_COMBINING);

    if (!compared)
        memset(chunk->entries, 0, block_count(chunk) * sizeof(struct entry));
    else if (!chunk->table || table_get(chunk->table, chunk->blocks, chunk->entries) < 0)
        note_failure(chunk);
    for (size_t i = 0; i < block_count(chunk) && !chunk->failed; i++) {
        const struct entry *entry = &chunk->entries[i];
        struct chunk_block *block = &chunk->block_plans[i];

        block->known =
            compared && !record_block_is_unknown(record, chunk->blocks.first + i, entry->csum);
        block->marked = compared && record_block_is_marked(record, chunk->blocks.first + i);

        unsigned stored = block->known ? entry->algs : 0;
        block->algs = plan->comparison == COMPARE_DIGESTS ? stored : wanted & ~stored;
        strong |= block->algs != 0;
        chunk->needs_csums |= !is_compared_by_digest(chunk, i);
    }
    return strong;
}

void chunk_plan(struct chunk *chunk, const struct record *record, bool encrypted)
{
    const struct verify_plan *plan = chunk->plan;
    struct reservation *reservation = &chunk->reservation;
    bool strong = plan_blocks(chunk, record) && !plan->on_cpu, whole_on_gpu = chunk->whole_on_gpu;
    unsigned serial = verify_serial_algs(plan);
    bool to_gpu =
        whole_on_gpu || chunk->extra || (strong && batcher_backend(plan->batcher) == BACKEND_CUDA);
    /* Beside a serial digest, the ring lets other cores take the blocks. */
    bool to_ring = to_gpu || (strong && serial && plan->size > LONG_FILE_BYTES);

    chunk->to_gpu_only = to_gpu && !chunk->whole_xxh3 && (whole_on_gpu || !serial);
    /* Nothing checks a whole-file digest later. The GPU has threads to spare, so it does it twice.
     */
    chunk->whole_jobs = whole_on_gpu ? 2 : !to_ring && (serial & DIGEST_STRONG);
    chunk->jobs_per_block = to_ring && verify_feeds_fold(plan) ? 2 : 1;
    reservation->size.input_bytes = chunk->length;
    reservation->size.hash_jobs = block_count(chunk) * chunk->jobs_per_block + chunk->whole_jobs;
    if (chunk->to_gpu_only && encrypted) {
        size_t pages = div_round_up(chunk->offset + chunk->length, CIPHER_PAYLOAD_BYTES) -
                       chunk->offset / CIPHER_PAYLOAD_BYTES;

        reservation->size.input_bytes = pages * CIPHER_PAGE_BYTES;
        reservation->size.output_bytes = pages * CIPHER_PAYLOAD_BYTES;
        reservation->size.cipher_jobs = pages;
        reservation->flags = chunk->needs_csums ? RESERVE_OUTPUT : 0;
    } else if (!to_ring) {
        reservation->flags = RESERVE_HERE;
    } else if (batcher_policy(plan->batcher) != BACKEND_CUDA && !whole_on_gpu && !chunk->extra) {
        reservation->flags = RESERVE_OR_HERE;
    }
}

/* data holds the piece, which is a range of whole blocks within the chunk. */
static void compare_csums(struct chunk *chunk, const uint8_t *data, struct range piece)
{
    unsigned shift = chunk->plan->block_shift;

    for (size_t i = piece.start >> shift; i << shift < piece.end; i++) {
        struct chunk_block *block = &chunk->block_plans[i];
        struct entry *entry = &chunk->entries[i];
        struct range part = block_of(chunk, i);

        if (is_compared_by_digest(chunk, i))
            continue;

        uint64_t csum = block_csum(data + (part.start - piece.start), part.end - part.start);
        if (block->known && csum != entry->csum)
            note_mismatch(chunk, part);
        if (block->marked && csum != entry->csum)
            widen(chunk, &chunk->unverified, part);
        if (!block->known || !csum)
            entry->algs = 0;
        if (!csum)
            block->algs = 0;
        entry->csum = csum;
        chunk->file_csum += csum_term(chunk->blocks.first + i, csum);
    }
}

static struct hash_job whole_job(const struct chunk *chunk)
{
    return (struct hash_job){
        .prior_bytes = chunk->offset,
        .length = (uint32_t)chunk->length,
        .algs = verify_serial_algs(chunk->plan) & DIGEST_STRONG,
        .flags = chunk->last ? 0 : HASH_MORE,
        .state = *chunk->whole,
    };
}

/* Carries on those whole-file digests that the batch will not. */
static int hash_whole_here(struct chunk *chunk, uint8_t *data)
{
    struct hash_job job = whole_job(chunk);
    struct digests result;
    struct batch batch = {
        .used = {.input_bytes = chunk->length, .hash_jobs = 1},
        .input = data,
        .hash_jobs = &job,
        .hash_results = &result,
    };

    if (chunk->whole_xxh3)
        digest_stream_update(chunk->whole_xxh3, data, chunk->length);
    if (!job.algs || chunk->whole_jobs)
        return 0;

    int error = batch_run_cpu(&batch);
    if (!error)
        digests_copy(chunk->whole, &result, job.algs);
    return error;
}

/* Reads the chunk's cipher pages for the batch to decrypt. Holes and bad pages are the CPU's. */
static bool read_cipher_pages(struct chunk *chunk, const struct content *content)
{
    struct reservation *reservation = &chunk->reservation;
    struct batch *batch = reservation->batch;
    struct cipher_job *jobs = batch->cipher_jobs + reservation->start.cipher_jobs;
    uint8_t *stored = batch->input + reservation->start.input_bytes;
    size_t pages = reservation->size.cipher_jobs, length = pages * CIPHER_PAGE_BYTES;
    uint64_t first = chunk->offset / CIPHER_PAYLOAD_BYTES;
    struct page_keys keys = {.master = content->keys.master};
    bool usable =
        content_read_stored(content, stored, length, first * CIPHER_PAGE_BYTES) == (ssize_t)length;

    for (size_t i = 0; usable && i < pages; i++) {
        struct page_message message;

        usable =
            !pages_parse(&content->keys, first + i, stored + i * CIPHER_PAGE_BYTES, &message) &&
            !cipher_describe(&jobs[i], &keys, true, &message);
        if (!usable)
            break;
        jobs[i].input_offset = (uint32_t)(message.gcm.in - batch->input);
        jobs[i].output_offset =
            (uint32_t)(reservation->start.output_bytes + i * CIPHER_PAYLOAD_BYTES);
    }
    page_keys_clear(&keys);
    if (!usable)
        memset(jobs, 0, pages * sizeof(*jobs));
    return usable;
}

static bool read_piece(struct chunk *chunk, const struct content *content, uint8_t *data,
                       struct range piece)
{
    size_t length = piece.end - piece.start;

    if (content_read(content, data, length, chunk->offset + piece.start) != (ssize_t)length) {
        note_failure(chunk);
        return false;
    }
    compare_csums(chunk, data, piece);
    return true;
}

/* The kernel copies into cold memory at half its speed, so a second copy costs less. */
static bool read_through_bounce_buffer(struct chunk *chunk, const struct content *content)
{
    size_t step = max_u64(PIECE_BYTES, 1U << chunk->plan->block_shift);
    uint8_t *memory = malloc(step + 64), *data = memory + -(uintptr_t)memory % 64;

    if (!memory)
        return false;
    for (size_t at = 0; at < chunk->length; at += step) {
        struct range piece = {at, min_u64(at + step, chunk->length)};

        if (!read_piece(chunk, content, data, piece))
            break;
        batch_stream_in(chunk->reservation.batch, chunk->data_offset + at, data, piece.end - at);
    }
    free(memory);
    return true;
}

static int read_data(struct chunk *chunk, const struct content *content)
{
    struct reservation *reservation = &chunk->reservation;
    uint8_t *data = reservation->batch->input + reservation->start.input_bytes;

    chunk->in_output = reservation->size.cipher_jobs && read_cipher_pages(chunk, content);
    if (chunk->in_output) {
        chunk->data_offset = reservation->start.output_bytes + chunk->offset % CIPHER_PAYLOAD_BYTES;
        return 0;
    }
    chunk->data_offset = reservation->start.input_bytes;
    if (chunk->to_gpu_only && reservation->slot && !content->direct &&
        batcher_is_cold(chunk->plan->batcher) && read_through_bounce_buffer(chunk, content))
        return 0;
    return read_piece(chunk, content, data, all_of(chunk)) ? hash_whole_here(chunk, data) : 0;
}

/* The offset in the backing file that the batch's input was read from. */
static uint64_t stored_offset_of_input(const struct chunk *chunk, const struct content *content)
{
    if (chunk->in_output)
        return chunk->offset / CIPHER_PAYLOAD_BYTES * CIPHER_PAGE_BYTES;
    return content->keys.secret ? NO_INPUT : chunk->offset;
}

int chunk_read(struct chunk *chunk, const struct content *content)
{
    struct reservation *reservation = &chunk->reservation;
    struct hash_job *jobs = reservation->batch->hash_jobs + reservation->start.hash_jobs;
    int error = read_data(chunk, content);
    uint16_t area = chunk->in_output ? HASH_OUTPUT : 0;
    size_t count = block_count(chunk) * chunk->jobs_per_block;
    unsigned folded = verify_folded_algs(chunk->plan);

    for (size_t i = 0; i < block_count(chunk); i++) {
        struct range part = block_of(chunk, i);

        block_jobs_set(
            reservation, i, chunk->jobs_per_block,
            (struct block_job){.offset = chunk->data_offset + part.start,
                               .position = chunk->offset + part.start,
                               .length = part.end - part.start,
                               .algs = chunk->failed ? 0 : chunk->block_plans[i].algs | folded,
                               .flags = area});
    }
    for (size_t i = count; i < count + chunk->whole_jobs; i++) {
        jobs[i] = whole_job(chunk);
        jobs[i].offset = chunk->data_offset;
        jobs[i].flags |= area;
        reservation->hashed_bytes = chunk->length;
    }
    if (chunk->extra)
        chunk->extra->describe(chunk->extra, reservation, stored_offset_of_input(chunk, content));
    return error;
}

static void take_block_digests(struct chunk *chunk, const struct batch *batch)
{
    unsigned times = chunk->jobs_per_block, folded = verify_folded_algs(chunk->plan);

    for (size_t i = 0; i < block_count(chunk); i++) {
        const struct digests *result = block_jobs_result(&chunk->reservation, batch, i, times);
        struct entry *entry = &chunk->entries[i];
        unsigned algs = chunk->block_plans[i].algs;

        if (times == 2 && digests_differ(result, result + 1, algs | folded)) {
            chunk->device_disagreed = true;
            note_mismatch(chunk, block_of(chunk, i));
            continue;
        }
        if (chunk->plan->comparison == COMPARE_DIGESTS) {
            if (digests_differ(result, &entry->strong, algs))
                note_mismatch(chunk, block_of(chunk, i));
        } else if (algs) {
            digests_copy(&entry->strong, result, algs);
            entry->algs |= algs;
            /* The table takes them only for the content that it expects. */
            if (!chunk->plan->draft)
                table_add_digests(chunk->table, chunk->blocks.first + i, entry);
        }
        digests_copy(&entry->strong, result, folded);
    }
}

static void take_serial_digests(struct chunk *chunk, const struct digests *results)
{
    unsigned algs = verify_serial_algs(chunk->plan) & DIGEST_STRONG;

    digests_copy(chunk->whole, results, algs);
    chunk->device_disagreed |= digests_differ(results, results + chunk->whole_jobs - 1, algs) != 0;
}

static int fill_draft(struct chunk *chunk)
{
    const struct verify_plan *plan = chunk->plan;
    uint64_t unused_csum = 0;

    /* A chunk of zeros stays a hole in the draft. */
    if (!plan->draft || (!chunk->file_csum && plan->sparse))
        return 0;

    int error = table_trim_draft(plan->draft);
    if (!error)
        error = table_put(plan->draft, chunk->blocks, chunk->entries, &unused_csum);
    chunk->draft_failed = error != 0;
    return plan->draft_optional ? 0 : error;
}

int chunk_compare(struct chunk *chunk, const struct batch *batch)
{
    const struct reservation *reservation = &chunk->reservation;

    for (size_t i = 0; chunk->in_output && i < reservation->size.cipher_jobs; i++)
        if (!batch->cipher_results[reservation->start.cipher_jobs + i].authentic)
            note_failure(chunk);
    if (chunk->failed)
        return 0;
    if (chunk->in_output && chunk->needs_csums)
        compare_csums(chunk, batch->output + chunk->data_offset, all_of(chunk));
    if (chunk->whole_jobs)
        take_serial_digests(chunk, block_jobs_result(reservation, batch, block_count(chunk),
                                                     chunk->jobs_per_block));
    take_block_digests(chunk, batch);
    return fill_draft(chunk);
}

void chunk_fold(const struct chunk *chunk, struct digest_fold *fold)
{
    for (size_t i = 0; i < block_count(chunk); i++) {
        struct range part = block_of(chunk, i);

        digest_fold_add(fold, &chunk->entries[i].strong, part.end - part.start);
    }
}
