#include "verify/verify.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "verify/chunk.h"

/* A whole-file digest holds its batch for 9 ms a MiB, so on the GPU it goes in shorter chunks. */
#define SHORT_CHUNK_BYTES (128 * KIB)

struct verify {
    struct verify_plan plan;
    struct digest_stream *whole_xxh3; /* batches do not compute it */

    pthread_mutex_t lock;     /* a leaf, but for a table's */
    struct digest_fold *fold; /* NULL if nothing is folded */
    uint64_t folded_bytes;
    struct list early_chunks; /* that wait for their turn in the fold, by offset */
    uint64_t cursor;
    uint64_t data_end; /* the next hole, if that is past the cursor */
    unsigned outstanding;
    struct queue *parked_queue; /* gets parked_link when outstanding falls to 0 */
    struct list *parked_link;
    struct verify_result result;
};

static void free_verify(struct verify *verify)
{
    for (struct list *link = verify->early_chunks.next, *next; link != &verify->early_chunks;
         link = next) {
        next = link->next;
        free(CONTAINER_OF(link, struct chunk, link));
    }
    digest_fold_free(verify->fold);
    digest_stream_free(verify->whole_xxh3);
    pthread_mutex_destroy(&verify->lock);
    free(verify);
}

struct verify *verify_new(const struct verify_plan *plan)
{
    struct verify *verify = calloc(1, sizeof(*verify));
    unsigned folded = verify_folded_algs(plan);

    if (!verify)
        return NULL;
    verify->plan = *plan;
    pthread_mutex_init(&verify->lock, NULL);
    list_init(&verify->early_chunks);
    if (((plan->whole_algs & DIGEST_BIT(DIGEST_XXH3)) &&
         !(verify->whole_xxh3 = digest_stream_new(DIGEST_XXH3))) ||
        (folded && !(verify->fold = digest_fold_new(folded)))) {
        free_verify(verify);
        return NULL;
    }
    if (!plan->size)
        digests_compute(plan->whole_algs, "", 0, &verify->result.whole);
    return verify;
}

void verify_end(struct verify *verify, struct verify_result *result)
{
    *result = verify->result;
    if (verify->whole_xxh3)
        digest_stream_peek(verify->whole_xxh3, &result->whole);
    if (verify->fold)
        digest_fold_peek(verify->fold, &result->whole);
    free_verify(verify);
}

void verify_fail(struct verify *verify, int error)
{
    pthread_mutex_lock(&verify->lock);
    if (!verify->result.error)
        verify->result.error = error;
    pthread_mutex_unlock(&verify->lock);
}

uint64_t verify_offset(struct verify *verify)
{
    pthread_mutex_lock(&verify->lock);
    uint64_t offset = verify->result.error ? UINT64_MAX : verify->cursor;
    pthread_mutex_unlock(&verify->lock);
    return offset;
}

/* Under the lock. */
static void move_cursor(struct verify *verify, uint64_t offset, uint64_t *advance)
{
    *advance += min_u64(offset, verify->plan.size) - min_u64(verify->cursor, verify->plan.size);
    verify->cursor = offset;
}

void verify_skip(struct verify *verify, uint64_t offset, uint64_t *advance)
{
    pthread_mutex_lock(&verify->lock);
    move_cursor(verify, max_u64(offset, verify->cursor), advance);
    pthread_mutex_unlock(&verify->lock);
}

bool verify_peek(struct verify *verify, struct verify_result *result)
{
    pthread_mutex_lock(&verify->lock);
    bool idle = !verify->outstanding;
    if (idle)
        *result = verify->result;
    pthread_mutex_unlock(&verify->lock);
    return idle;
}

/* Under the lock. Chunks come back in any order, and each is freed once it has had its turn. */
static void fold_in_order(struct verify *verify, struct chunk *chunk)
{
    struct list *early = &verify->early_chunks, *next = early;

    while (next->prev != early &&
           CONTAINER_OF(next->prev, struct chunk, link)->offset > chunk->offset)
        next = next->prev;
    list_init(&chunk->link);
    list_append(next, &chunk->link);
    for (struct list *link = early->next; link != early; link = next) {
        chunk = CONTAINER_OF(link, struct chunk, link);
        if (chunk->offset != verify->folded_bytes)
            break;
        chunk_fold(chunk, verify->fold);
        verify->folded_bytes += chunk->length;
        next = link->next;
        list_remove(link);
        free(chunk);
    }
}

/* Adds what the chunk found to the result, and frees it. */
static void end_chunk(struct chunk *chunk, int error)
{
    struct verify *verify = chunk->verify;
    struct verify_result *result = &verify->result;

    wait_group_done(chunk->table_users);
    pthread_mutex_lock(&verify->lock);
    result->error = result->error ? result->error : error;
    result->draft_failed |= chunk->draft_failed;
    result->used_gpu |= chunk->whole_on_gpu || (verify->fold && chunk->reservation.by_gpu);
    result->device_disagreed |= chunk->device_disagreed;
    result->file_csum += chunk->file_csum;
    result->bytes_read += chunk->length;
    ranges_add_widening(&result->mismatches, chunk->mismatch);
    ranges_add_widening(&result->unverified, chunk->unverified);
    if (verify->fold) {
        fold_in_order(verify, chunk);
        chunk = NULL;
    }

    struct queue *queue = --verify->outstanding ? NULL : verify->parked_queue;
    struct list *link = verify->parked_link;
    if (queue)
        verify->parked_queue = NULL;
    pthread_mutex_unlock(&verify->lock);
    free(chunk);
    if (queue)
        queue_push(queue, link);
}

static void deliver(struct reservation *reservation, const struct batch *batch, int error)
{
    struct chunk *chunk = CONTAINER_OF(reservation, struct chunk, reservation);

    if (chunk->extra)
        chunk->extra->deliver(chunk->extra, reservation, batch);
    end_chunk(chunk, error ? error : chunk_compare(chunk, batch));
}

/* Where the next block is that holds data or should. */
static uint64_t skip_holes(const struct verify_plan *plan, const struct verify_source *source,
                           uint64_t offset)
{
    unsigned shift = plan->block_shift;
    uint64_t index = content_seek(source->content, offset, SEEK_DATA) >> shift;

    if (index > offset >> shift && plan->comparison != COMPARE_NOTHING && source->table)
        index = min_u64(index, table_next(source->table, offset >> shift));
    return min_u64(index, div_round_up(plan->size, (uint64_t)1 << shift)) << shift;
}

/* The start of a later block that begins in a hole. */
static uint64_t find_hole(const struct verify_plan *plan, const struct verify_source *source,
                          uint64_t offset)
{
    uint64_t hole = min_u64(content_seek(source->content, offset, SEEK_HOLE), plan->size);

    return round_up(max_u64(hole, offset + 1), (uint64_t)1 << plan->block_shift);
}

/* Moves the cursor on, and returns the range of the next chunk, which is empty if none is due. */
static struct range next_range(struct verify *verify, const struct verify_source *source,
                               uint64_t step, uint64_t *advance, bool *alone)
{
    const struct verify_plan *plan = &verify->plan;

    pthread_mutex_lock(&verify->lock);
    uint64_t start = verify->cursor;
    if (start < source->end && plan->sparse && !plan->whole_algs) {
        start = skip_holes(plan, source, start);
        if (start >= verify->data_end)
            verify->data_end = find_hole(plan, source, start);
        step = min_u64(step, verify->data_end - start);
    }

    bool ended = verify->result.error || start >= source->end;
    uint64_t stop = ended ? UINT64_MAX : max_u64(start, min_u64(start + step, source->pause));
    struct range range = {start, ended ? start : min_u64(stop, source->end)};
    move_cursor(verify, stop, advance);
    *alone = !verify->outstanding;
    verify->outstanding += range.start != range.end;
    pthread_mutex_unlock(&verify->lock);
    return range;
}

static bool wants_whole_on_gpu(const struct verify_plan *plan, bool many_files)
{
    return (verify_serial_algs(plan) & DIGEST_STRONG) && !plan->on_cpu &&
           batcher_backend(plan->batcher) == BACKEND_CUDA &&
           (many_files || (batcher_policy(plan->batcher) == BACKEND_CUDA && plan->size <= MIB));
}

enum verify_progress verify_step(struct verify *verify, const struct verify_source *source,
                                 bool many_files, uint64_t *advance)
{
    const struct verify_plan *plan = &verify->plan;
    bool whole_on_gpu = wants_whole_on_gpu(plan, many_files);
    uint64_t block_bytes = (uint64_t)1 << plan->block_shift;
    uint64_t step = max_u64(whole_on_gpu ? SHORT_CHUNK_BYTES : CHUNK_MAX_BYTES, block_bytes);

    if (verify_feeds_fold(plan))
        step = min_u64(step, BLOCK_JOBS_MAX_TWICE * block_bytes);

    struct chunk *chunk = malloc(sizeof(*chunk) + step / block_bytes * sizeof(struct entry));
    if (!chunk) {
        verify_fail(verify, -ENOMEM);
        return VERIFY_ISSUED;
    }

    bool alone;
    struct range range = next_range(verify, source, step, advance, &alone);
    if (range.start == range.end) {
        free(chunk);
        return VERIFY_ISSUED;
    }
    *chunk = (struct chunk){
        .reservation.deliver = deliver,
        .verify = verify,
        .plan = plan,
        .table = source->table,
        .table_users = source->table_users,
        .blocks = {range.start / block_bytes, div_round_up(range.end, block_bytes)},
        .offset = range.start,
        .length = range.end - range.start,
        .last = range.end == source->end,
        .whole_on_gpu = whole_on_gpu,
        .whole = &verify->result.whole,
        .whole_xxh3 = verify->whole_xxh3,
        .extra = source->extra,
    };
    wait_group_add(chunk->table_users);
    chunk_plan(chunk, source->record, source->content->keys.secret != NULL);
    if (chunk->extra && !chunk->failed)
        chunk->extra->plan(chunk->extra, &chunk->reservation,
                           alone && range.end == min_u64(source->pause, source->end));

    int error = chunk->failed ? 0 : batcher_reserve(plan->batcher, &chunk->reservation);
    if (error || chunk->failed) {
        end_chunk(chunk, error);
    } else {
        if ((error = chunk_read(chunk, source->content)))
            verify_fail(verify, error);
        batcher_submit(plan->batcher, &chunk->reservation);
    }
    return error ? VERIFY_ISSUED : whole_on_gpu ? VERIFY_WAITING : VERIFY_MORE;
}

bool verify_park(struct verify *verify, struct queue *queue, struct list *link)
{
    pthread_mutex_lock(&verify->lock);
    bool parked = verify->outstanding != 0;
    verify->parked_queue = parked ? queue : NULL;
    verify->parked_link = link;
    pthread_mutex_unlock(&verify->lock);
    return parked;
}

void verify_wait(struct verify *verify)
{
    struct queue queue;
    struct list link;

    queue_init(&queue);
    list_init(&link);
    if (verify_park(verify, &queue, &link)) {
        batcher_flush(verify->plan.batcher);
        queue_pop(&queue);
    }
    queue_destroy(&queue);
}
