#include "cache/csums.h"

#include <stdlib.h>
#include <unistd.h>

#include "cache/load.h"
#include "cache/read.h"
#include "cache/rebuild.h"

/* The file is locked meanwhile. */
#define READ_MAX_BYTES (4 * MIB)

static uint64_t next_block(struct file *file, uint64_t index)
{
    const struct file_state *state = file->state;

    if (state_is_complete(state))
        return table_next(state->table, index);
    return state_is_protected(state)
               ? index
               : block_at(file, content_seek(&file->content, block_start(file, index), SEEK_DATA));
}

static int read_csum(struct file *file, uint64_t index, struct block_csums *out, uint64_t *csum)
{
    size_t length = block_length(file, index, file->state->size);
    uint8_t *buffer = malloc(length);
    int error = buffer ? read_blocks_reporting(file, one_block(index), buffer) : -ENOMEM;

    if (!error)
        *csum = block_csum(buffer, length);
    out->bytes_read += length;
    free(buffer);
    return error;
}

/* Adds as many of the blocks as one page of a table has. */
static int add_run(struct file *file, struct blocks blocks, struct block_csums *out)
{
    bool has_table = state_is_protected(file->state);
    struct blocks run = has_table ? table_run(file->state->table, blocks) : one_block(blocks.first);
    struct entry entries[TABLE_RUN_ENTRIES];
    int error = has_table ? table_get(file->state->table, run, entries) : 0;

    for (uint64_t index = run.first; error >= 0 && index < run.end; index++) {
        uint64_t *csum = &out->at[out->count++];

        *csum = has_table ? entries[index - run.first].csum : 0;
        if (!has_table || block_is_unknown(file, index, *csum))
            error = read_csum(file, index, out, csum);
    }
    return error < 0 ? error : 0;
}

/* Exclusive. */
static int gather(struct file *file, uint64_t from, struct block_csums *out)
{
    const struct file_state *state = file->state;
    int error = load_refresh(file);

    if (!error && state_is_protected(state))
        error = rebuild_check_table(file);
    if (error)
        return error;

    uint64_t end = blocks_of(file, EVERYTHING, state->size).end;
    out->first = from < end ? min_u64(next_block(file, from), end) : end;
    out->count = 0;
    out->block_shift = state->record.block_shift;
    end = min_u64(end, out->first + CSUMS_MAX_BLOCKS);
    while (!error && out->first + out->count < end &&
           (!out->count || out->bytes_read < READ_MAX_BYTES))
        error = add_run(file, (struct blocks){out->first + out->count, end}, out);
    return error;
}

int csums_get(struct file *file, uint64_t from, struct block_csums *out)
{
    int error;

    out->bytes_read = 0;
    pthread_rwlock_wrlock(&file->lock);
    while ((error = gather(file, from, out)) == -EAGAIN)
        continue;
    pthread_rwlock_unlock(&file->lock);
    return error == -EBADMSG ? -EIO : error;
}
