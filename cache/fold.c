#include "cache/fold.h"

#include <stdlib.h>

#include "cache/index.h"
#include "cache/load.h"
#include "cache/read.h"
#include "cache/write_completion.h"

/* Of holes, and of blocks that lack their values. This takes a few milliseconds. */
#define QUICK_HASHED_BYTES (16 * MIB)

/* So many entries take about a tenth of a second. */
#define QUICK_BLOCKS (1U << 20)

/* A hole is added in steps whose bits can be counted. */
#define HOLE_STEP_BLOCKS ((uint64_t)1 << 36)

struct table_fold {
    struct file *file;
    unsigned algs;
    bool stores;
    uint64_t may_hash_bytes;

    uint64_t generation;
    struct blocks left;
    uint64_t file_csum, bytes_read;
    struct digest_fold *fold; /* NULL for a file of one block, which is hashed as it is */
    uint8_t *buffer;
    struct digests whole;
};

static bool has_several_blocks(const struct file *file)
{
    return file->state->size > block_bytes(file);
}

/* Exclusive. Returns whether there is anything to fold. table_fold_end must follow either way. */
static bool table_fold_begin(struct table_fold *fold)
{
    struct file *file = fold->file;
    const struct file_state *state = file->state;

    fold->algs &= DIGEST_COMBINING & ~state->record.whole_algs;
    if (!fold->algs || !state_is_complete(state) || !state->table)
        return false;
    /* For another algorithm every block must be read, which a pass does faster. */
    fold->algs &= table_algs(state->table);
    if (!fold->algs || !(fold->buffer = malloc(block_bytes(file))))
        return false;
    completion_finish_all(file);
    fold->generation = state->generation;
    fold->left = blocks_of(file, EVERYTHING, state->size);
    digests_compute(fold->algs, "", 0, &fold->whole);
    return !has_several_blocks(file) || (fold->fold = digest_fold_new(fold->algs));
}

static bool may_hash(struct table_fold *fold, size_t length)
{
    if (length > fold->may_hash_bytes)
        return false;
    fold->may_hash_bytes -= length;
    return true;
}

static bool read_block(struct table_fold *fold, uint64_t index, size_t length)
{
    fold->bytes_read += length;
    return may_hash(fold, length) &&
           read_blocks(fold->file, one_block(index), fold->buffer, &(uint64_t){0}) == 0;
}

static bool add_block(struct table_fold *fold, uint64_t index, struct entry *entry)
{
    struct file *file = fold->file;
    size_t length = block_length(file, index, file->state->size);
    unsigned lacking = entry->csum ? fold->algs & ~entry->algs : 0;

    fold->file_csum += csum_term(index, entry->csum);
    if (!fold->fold) {
        if (!read_block(fold, index, length))
            return false;
        digests_compute(fold->algs, fold->buffer, length, &fold->whole);
        return true;
    }
    if (!entry->csum && (fold->algs & ~DIGEST_CRCS) && !may_hash(fold, length))
        return false;
    if (lacking) {
        if (!read_block(fold, index, length))
            return false;
        digests_compute_block(lacking, fold->buffer, length, block_start(file, index),
                              &entry->strong);
        entry->algs |= lacking;
        if (fold->stores && table_is_own(file->state->table))
            table_add_digests(file->state->table, index, entry);
    }
    digest_fold_add(fold->fold, entry->csum ? &entry->strong : NULL, length);
    return true;
}

/* A CRC passes over a hole of any length at once. */
static void skip_hole(struct table_fold *fold)
{
    const struct file_state *state = fold->file->state;
    struct blocks hole = fold->left;

    hole.end = min_u64(min_u64(hole.end, hole.first + HOLE_STEP_BLOCKS),
                       table_next(state->table, hole.first));
    if (hole.first < hole.end)
        digest_fold_add(fold->fold, NULL, blocks_length(fold->file, hole, state->size));
    fold->left.first = hole.end;
}

/* Shared. Adds one page of the table. Returns whether there is more, and it can go on. */
static bool table_fold_step(struct table_fold *fold)
{
    const struct file_state *state = fold->file->state;
    struct entry entries[TABLE_RUN_ENTRIES];

    if (fold->left.first == fold->left.end || state->generation != fold->generation ||
        !state->table)
        return false;

    struct blocks run = table_run(state->table, fold->left);
    if (table_get(state->table, run, entries) < 0)
        return false;
    for (; fold->left.first < run.end; fold->left.first++)
        if (!add_block(fold, fold->left.first, &entries[fold->left.first - run.first]))
            return false;
    if (fold->fold && !(fold->algs & ~DIGEST_CRCS) && !entries[run.end - run.first - 1].csum)
        skip_hole(fold);
    return true;
}

/* Exclusive. The entries must add up, since a page of the table may be lost or old. */
static void table_fold_end(struct table_fold *fold, bool begun)
{
    struct file *file = fold->file;
    const struct file_state *state = file->state;

    if (begun && fold->left.first == fold->left.end && state->generation == fold->generation &&
        state_is_complete(state) && fold->file_csum == state->record.file_csum) {
        if (fold->fold)
            digest_fold_peek(fold->fold, &fold->whole);
        state_add_digests(file->machine, fold->algs, &fold->whole);
        if (fold->stores)
            index_set_dirty(file);
    }
    digest_fold_free(fold->fold);
    free(fold->buffer);
}

uint64_t fold_on_request(struct file *file, unsigned algs, bool stores, const struct cancel *cancel)
{
    const struct file_state *state = file->state;
    struct table_fold fold = {file, algs, stores, .may_hash_bytes = UINT64_MAX};

    pthread_rwlock_wrlock(&file->lock);
    bool begun = (algs & DIGEST_COMBINING & ~state->record.whole_algs) && load_refresh(file) == 0 &&
                 table_fold_begin(&fold);
    pthread_rwlock_unlock(&file->lock);
    for (bool more = begun; more && !is_cancelled(cancel);) {
        pthread_rwlock_rdlock(&file->lock);
        more = table_fold_step(&fold);
        pthread_rwlock_unlock(&file->lock);
    }
    pthread_rwlock_wrlock(&file->lock);
    table_fold_end(&fold, begun);
    pthread_rwlock_unlock(&file->lock);
    return fold.bytes_read;
}

void fold_if_quick(struct file *file)
{
    struct table_fold fold = {file, file->cache->options.algs, cache_is_writable(file->cache),
                              .may_hash_bytes = QUICK_HASHED_BYTES};
    bool begun = block_at(file, file->state->size) <= QUICK_BLOCKS && table_fold_begin(&fold);

    while (begun && table_fold_step(&fold))
        continue;
    table_fold_end(&fold, begun);
}
