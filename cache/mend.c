#include "cache/mend.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "cache/state.h"

struct mend {
    struct file *file;
    uint64_t generation, size, block_bytes;
    uint64_t next; /* the offset that continues the block in copy, if any */
    uint8_t *copy, *present;
    int64_t written;
    struct table *draft; /* of the copy, while the file's own table is broken */
    uint64_t draft_sum;
};

static void mend_free(struct mend *mend)
{
    table_free(mend->draft, true);
    free(mend->copy);
    free(mend);
}

static int set_up(struct mend *mend)
{
    struct file *file = mend->file;
    struct table_home home = state_home(file);
    int error = state_refresh(file);

    if (!error && file->standing == STANDING_KNOWN)
        error = audit_table(file);
    if (error == -EBADMSG || error == -EIO)
        error = (mend->draft = table_new(&home, false)) ? 0 : -ENOMEM;
    if (error || file->standing != STANDING_KNOWN)
        return error ? error : -ENODATA;
    mend->generation = file->generation;
    mend->size = file->size;
    mend->block_bytes = block_bytes(file);
    if (!(mend->copy = malloc(2 * mend->block_bytes)))
        return -ENOMEM;
    mend->present = mend->copy + mend->block_bytes;
    return 0;
}

int mend_begin(struct mend **out, struct file *file)
{
    struct mend *mend = calloc(1, sizeof(*mend));

    if (!mend)
        return -ENOMEM;
    mend->file = file;
    pthread_rwlock_wrlock(&file->lock);
    int error = set_up(mend);
    pthread_rwlock_unlock(&file->lock);
    if (error)
        mend_free(mend);
    else
        *out = mend;
    return error;
}

/* A mend is no modification, so mtime goes back after each step of it. */
static int restore_mtime(struct file *file, int error)
{
    struct timespec times[2] = {{0, UTIME_OMIT}, file->true_mtime};
    int restored = io_result(futimens(file->content.inode.fd, times));

    state_note_change(file);
    return error ? error : restored;
}

static int learn_block(struct mend *mend, uint64_t index, size_t length)
{
    struct entry entry = {.check = entry_check(mend->copy, length)};
    int error = table_trim_draft(mend->draft);

    if (error || !entry.check || block_is_unknown(mend->file, index, entry.check))
        return error;
    return table_put(mend->draft, (struct blocks){index, index + 1}, &entry, &mend->draft_sum);
}

static int mend_block(struct mend *mend, uint64_t index, size_t length)
{
    struct file *file = mend->file;
    struct content_change change = {
        .offset = block_start(file, index),
        .length = length,
        .size = mend->size,
        .guarded = !file->record.partial && !file->crashed,
    };
    struct entry entry;
    int result = table_get(file->table, (struct blocks){index, index + 1}, &entry);

    if (result < 0)
        return result;
    if (block_is_unknown(file, index, entry.check) ||
        entry_check(mend->copy, length) != entry.check ||
        !read_matches_strong(&entry, mend->copy, length))
        return 0;
    /* Zeros past the end of a shortened file come back as a hole, with its size. */
    if (!entry.check && change.offset >= content_size(&file->content, &file->seen))
        return 0;
    result = read_block_thoroughly(file, index, mend->present);
    if (result != -EBADMSG && result != -EIO)
        return result;

    /* The content only comes closer to the table, so no range needs a mark. */
    if ((result = marks_open(file)))
        return result;
    result = content_write(&file->content, &change, mend->copy);
    mend->written += !result;
    return restore_mtime(file, result);
}

static int lock_unchanged(struct mend *mend)
{
    pthread_rwlock_wrlock(&mend->file->lock);
    int error = state_refresh(mend->file);
    return error ? error : mend->file->generation == mend->generation ? 0 : -EBUSY;
}

static int unlock(struct mend *mend, int error)
{
    pthread_rwlock_unlock(&mend->file->lock);
    return error == -EAGAIN ? -EBUSY : error == -EBADMSG ? -EIO : error;
}

static int take_block(struct mend *mend, uint64_t index, size_t length)
{
    int error = lock_unchanged(mend);

    if (!error)
        error = mend->draft ? learn_block(mend, index, length) : mend_block(mend, index, length);
    return unlock(mend, error);
}

int mend_feed(struct mend *mend, uint64_t offset, const void *data, size_t length)
{
    uint64_t end = offset < mend->size ? min_u64(offset + length, mend->size) : 0;
    int error = 0;

    for (uint64_t at = offset; !error && at < end;) {
        uint64_t start = round_down(at, mend->block_bytes);
        uint64_t block_end = min_u64(start + mend->block_bytes, mend->size);
        uint64_t stop = min_u64(block_end, end);

        if (at == start || at == mend->next) {
            memcpy(mend->copy + (at - start), (const uint8_t *)data + (at - offset), stop - at);
            mend->next = stop;
            if (stop == block_end)
                error = take_block(mend, start / mend->block_bytes, block_end - start);
        }
        at = stop;
    }
    return error;
}

static int restore_size(struct file *file)
{
    uint64_t size = file->size, actual = content_size(&file->content, &file->seen);
    struct table_totals missing = {0};

    if (content_stored_size(&file->content, size) == (uint64_t)file->seen.st_size)
        return 0;

    int error =
        table_total(file->table, blocks_of(file, (struct range){actual, size}, size), &missing);
    /* A file stays short for as long as data is missing from its end. */
    if (error < 0 || missing.sum)
        return error < 0 ? error : 0;
    if ((error = marks_open(file)))
        return error;
    return restore_mtime(file, content_resize(&file->content, actual, size));
}

int64_t mend_end(struct mend *mend)
{
    struct file *file = mend->file;
    int error = lock_unchanged(mend);

    if (!error && !mend->draft) {
        error = restore_size(file);
        if (!error && !record_mtime_matches(file->true_mtime, file->seen.st_mtim))
            error = restore_mtime(file, marks_open(file));
    } else if (!error && mend->draft_sum == file->record.sum) {
        state_replace_table(file, mend->draft);
        mend->draft = NULL;
        cache_set_dirty(file);
    }
    error = unlock(mend, error);
    if (!error && mend->written)
        error = file_sync(file, false);

    int64_t written = mend->written;
    mend_free(mend);
    return error ? error : written;
}
