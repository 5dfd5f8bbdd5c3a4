#include "cache/repair.h"

#include <stdlib.h>
#include <string.h>

#include "cache/backlog.h"
#include "cache/heal.h"
#include "cache/learn.h"
#include "cache/load.h"
#include "cache/read.h"
#include "cache/rebuild.h"
#include "cache/rewrite.h"
#include "cache/writeback.h"
#include "store/direct.h"

struct file_repair {
    struct file *file;
    bool dry_run;
    uint64_t generation, size, block_bytes;
    uint64_t next; /* the offset that continues the block in copy, if any */
    uint8_t *copy, *present;
    struct direct_reader direct;
    struct learner *learner; /* NULL if the file's table tells which blocks are right */
    struct healer *healer;   /* if it combines the copy with parity; a block is then a shard */
    struct repair_outcome outcome;
};

static void free_repair(struct file_repair *repair)
{
    learner_free(repair->learner);
    healer_free(repair->healer);
    direct_close(&repair->direct);
    free(repair->copy);
    free(repair);
}

static int set_up(struct file_repair *repair, const struct repair_request *request)
{
    struct file *file = repair->file;
    bool by_record = !request->expected.algs;
    int error = load_refresh(file);

    if (!error && by_record && state_is_protected(file->state))
        error = rebuild_check_table(file);
    if (error == -EBADMSG || error == -EIO || (!error && !by_record))
        error = (repair->learner = learner_new(file, request)) ? 0 : -ENOMEM;
    if (error || (by_record && !state_is_protected(file->state)))
        return error ? error : -ENODATA;
    if (request->with_parity &&
        (error = repair->learner ? -ENODATA
                                 : healer_new(&repair->healer, file,
                                              request->dry_run ? HEALER_TRIAL : HEALER_REPAIR)))
        return error;
    repair->generation = file->state->generation;
    repair->size = by_record ? file->state->size : request->copy_size;
    repair->block_bytes = repair->healer ? healer_shard_bytes(repair->healer) : block_bytes(file);
    if (!(repair->copy = aligned_alloc(DIRECT_ALIGN, 2 * block_bytes(file))))
        return -ENOMEM;
    repair->present = repair->copy + block_bytes(file);
    return 0;
}

int file_repair_begin(struct file_repair **out, struct file *file,
                      const struct repair_request *request)
{
    struct file_repair *repair = malloc(sizeof(*repair));

    if (!repair)
        return -ENOMEM;
    *repair = (struct file_repair){.file = file, .dry_run = request->dry_run, .direct.fd = -1};
    pthread_rwlock_wrlock(&file->lock);
    int error = set_up(repair, request);
    pthread_rwlock_unlock(&file->lock);
    if (!error)
        error = direct_open(&repair->direct, file->content.inode);
    if (error)
        free_repair(repair);
    else
        *out = repair;
    return error;
}

static int repair_block(struct file_repair *repair, uint64_t index, size_t length)
{
    struct file *file = repair->file;
    struct content_change change = {
        .offset = block_start(file, index),
        .length = length,
        .size = repair->size,
        .guarded = state_is_complete(file->state),
    };
    struct entry entry;
    int result = table_get(file->state->table, one_block(index), &entry);

    if (result < 0)
        return result;

    bool known = !block_is_unknown(file, index, entry.csum);
    if (known && (block_csum(repair->copy, length) != entry.csum ||
                  !entry_digests_match(&entry, repair->copy, length, block_start(file, index))))
        return 0;
    repair->outcome.right_bytes += length;
    if (!known || repair->dry_run)
        return 0;
    /* Zeros past the end of a shortened file come back as a hole, with its size. */
    if (!entry.csum && change.offset >= content_size(&file->content, &file->state->seen))
        return 0;
    result = read_block_thoroughly(file, &repair->direct, index, repair->present);
    if (result != -EBADMSG && result != -EIO && result != READ_DISPUTED)
        return result;

    /* The content only comes closer to the table, so no range needs a write intent. */
    struct rewrite rewrite;
    state_note_new_pages(file->machine, (struct range){change.offset, change.offset + length});
    backlog_note_change(file);
    if ((result = rewrite_begin(&rewrite, file)))
        return result;
    result = content_write(&rewrite.content, &change, repair->copy);
    repair->outcome.blocks_written += !result;
    return rewrite_end(&rewrite, result);
}

/* Exclusive. */
static int check_unchanged(struct file_repair *repair)
{
    int error = load_refresh(repair->file);

    return error ? error : repair->file->state->generation == repair->generation ? 0 : -EBUSY;
}

static int public_error(int error)
{
    return error == -EAGAIN ? -EBUSY : error == -EBADMSG ? -EIO : error;
}

static int take_block(struct file_repair *repair, uint64_t index, size_t length)
{
    pthread_rwlock_wrlock(&repair->file->lock);
    int error = check_unchanged(repair);
    if (!error && repair->healer)
        error = healer_offer(repair->healer, index * repair->block_bytes, repair->copy, length);
    else if (!error)
        error = repair->learner ? learner_take(repair->learner, index, repair->copy, length)
                                : repair_block(repair, index, length);
    pthread_rwlock_unlock(&repair->file->lock);
    return public_error(error);
}

int file_repair_feed(struct file_repair *repair, uint64_t offset, const void *data, size_t length)
{
    uint64_t end = offset < repair->size ? min_u64(offset + length, repair->size) : 0;
    int error = 0;

    for (uint64_t at = offset; !error && at < end;) {
        uint64_t start = round_down(at, repair->block_bytes);
        uint64_t block_end = min_u64(start + repair->block_bytes, repair->size);
        uint64_t stop = min_u64(block_end, end);

        if (at == start || at == repair->next) {
            memcpy(repair->copy + (at - start), (const uint8_t *)data + (at - offset), stop - at);
            repair->next = stop;
            if (stop == block_end)
                error = take_block(repair, start / repair->block_bytes, block_end - start);
        }
        at = stop;
    }
    return error;
}

int file_repair_end(struct file_repair *repair, struct repair_outcome *outcome)
{
    struct file *file = repair->file;

    pthread_rwlock_wrlock(&file->lock);
    int error = check_unchanged(repair);
    if (!error && repair->healer) {
        error = healer_use_offers(repair->healer);
        repair->outcome.blocks_written = healer_blocks_written(repair->healer);
        repair->outcome.right_bytes = healer_right_bytes(repair->healer);
    }
    repair->outcome.learnt = !error && repair->learner && learner_is_right(repair->learner);
    if (!error && !repair->dry_run && !repair->learner)
        error = rewrite_size_and_mtime(file);
    else if (repair->outcome.learnt && !repair->dry_run)
        error = learner_install(repair->learner);
    pthread_rwlock_unlock(&file->lock);
    if (!error && repair->outcome.blocks_written)
        error = writeback_sync(file);
    *outcome = repair->outcome;
    free_repair(repair);
    return public_error(error);
}
