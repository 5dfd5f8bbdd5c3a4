/* SEEK_DATA and SEEK_HOLE, which must not let a copy skip over data that was lost. */
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "cache/read.h"
#include "cache/rebuild.h"

/* Programs count on holes that begin and end at multiples of this, which cipher pages do not. */
#define HOLE_UNIT 4096

/* The first block in a hole of the backing file that should hold data, or UINT64_MAX. */
static uint64_t find_lost_block(struct file *file, struct range hole)
{
    const struct file_state *state = file->state;
    struct blocks blocks = blocks_of(file, hole, state->size);
    struct entry entry;

    if (!state_is_protected(state))
        return UINT64_MAX;
    if (!state->table || state->table_state == TABLE_BROKEN)
        return blocks.first;
    for (uint64_t index = table_next(state->table, blocks.first); index < blocks.end;
         index = table_next(state->table, index + 1)) {
        uint64_t start = block_start(file, index);
        /* A block that is partly data is read for that part, which shows any damage. */
        bool hidden = content_seek(&file->content, start, SEEK_DATA) >=
                      start + block_length(file, index, state->size);

        if (table_get(state->table, one_block(index), &entry) < 0 ||
            (hidden && entry.csum && !block_is_unknown(file, index, entry.csum)))
            return index;
    }
    return UINT64_MAX;
}

static int64_t seek(struct file *file, uint64_t offset, int whence)
{
    uint64_t size = file->state->size;

    if (offset >= size)
        return -ENXIO;
    for (uint64_t at = offset;;) {
        uint64_t hole = whence == SEEK_DATA ? at : content_seek(&file->content, at, SEEK_HOLE);

        if (hole >= size)
            return (int64_t)size;

        uint64_t data = min_u64(content_seek(&file->content, hole, SEEK_DATA), size);
        /* For SEEK_HOLE it is enough that the hole's first block is one. */
        uint64_t end = whence == SEEK_DATA ? data : min_u64(data, hole + 1);
        uint64_t lost = hole < end ? find_lost_block(file, (struct range){hole, end}) : UINT64_MAX;
        if (whence == SEEK_DATA && lost != UINT64_MAX)
            return (int64_t)max_u64(offset, block_start(file, lost));
        if (whence == SEEK_DATA)
            return data < size ? (int64_t)data : -ENXIO;
        if (lost == UINT64_MAX)
            return (int64_t)hole;
        at = block_start(file, lost + 1);
    }
}

/*
 * Passes over the units of zeros from the offset on, within its block. It spares the page cache,
 * where preallocated space would count as data from then on.
 */
static uint64_t skip_zeros(struct file *file, uint64_t offset)
{
    uint64_t index = block_at(file, offset), start = block_start(file, index);
    uint64_t end = start + block_length(file, index, file->state->size);
    uint8_t *block = malloc(block_bytes(file));

    for (bool zeros = block && !read_block_uncached(file, index, block); zeros && offset < end;) {
        uint64_t next = min_u64(round_up(offset + 1, HOLE_UNIT), end);

        if ((zeros = io_is_zero(block + (offset - start), next - offset)))
            offset = next;
    }
    free(block);
    return offset;
}

/* The first cipher page with data may begin with zeros. Long runs of written zeros are data. */
static int64_t seek_data_in_units(struct file *file, uint64_t offset)
{
    for (int blocks = 0;; blocks++) {
        int64_t data = seek(file, offset, SEEK_DATA);

        if (data < 0)
            return data;

        uint64_t start = max_u64(offset, round_down((uint64_t)data, HOLE_UNIT));
        if ((blocks >= 2 && start == (uint64_t)data) || (offset = skip_zeros(file, start)) == start)
            return (int64_t)start;
    }
}

/* Likewise, the last one may end in zeros that begin the hole. */
static int64_t seek_hole_in_units(struct file *file, uint64_t offset)
{
    uint64_t size = file->state->size;

    if (offset >= size)
        return -ENXIO;
    for (uint64_t hole; offset < size && (hole = (uint64_t)seek(file, offset, SEEK_HOLE)) < size;
         offset = round_up(offset + 1, HOLE_UNIT)) {
        offset = max_u64(offset, round_down(hole, HOLE_UNIT));
        if (skip_zeros(file, offset) > offset)
            return (int64_t)offset;
    }
    return (int64_t)size;
}

static int64_t seek_aligned(struct file *file, uint64_t offset, int whence)
{
    if (!cache_is_encrypted(file->cache))
        return seek(file, offset, whence);
    return (whence == SEEK_DATA ? seek_data_in_units : seek_hole_in_units)(file, offset);
}

int64_t file_seek(struct file *file, uint64_t offset, int whence)
{
    const struct file_state *state = file->state;

    pthread_rwlock_rdlock(&file->lock);
    int64_t result = seek_aligned(file, offset, whence);
    bool skips =
        offset < state->size && result != (int64_t)(whence == SEEK_DATA ? offset : state->size);
    bool doubtful = skips && state_is_protected(state) && state->table_state == TABLE_UNCHECKED;
    pthread_rwlock_unlock(&file->lock);
    if (!doubtful)
        return result;

    /* A hole is a claim that the content is zeros, which needs a table that adds up. */
    pthread_rwlock_wrlock(&file->lock);
    result = state_is_protected(state) ? rebuild_check_table(file) : 0;
    if (!result || result == -EBADMSG)
        result = seek_aligned(file, offset, whence);
    pthread_rwlock_unlock(&file->lock);
    return result;
}
