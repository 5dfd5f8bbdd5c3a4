#include "cache/rewrite.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "cache/backlog.h"
#include "cache/intent.h"
#include "cache/load.h"

static int restore_mtime(const struct rewrite *rewrite)
{
    struct timespec times[2] = {{0, UTIME_OMIT}, rewrite->file->state->rightful_mtime};

    return io_result(futimens(rewrite->content.inode.fd, times));
}

static void let_go(struct rewrite *rewrite)
{
    stat_overlay_unlock_after_change(rewrite->content.inode.key);
    close(rewrite->content.inode.fd);
}

int rewrite_begin(struct rewrite *rewrite, struct file *file)
{
    struct inode inode = file->content.inode;
    int fd = cache_is_writable(file->cache) ? stat_overlay_open(inode, O_RDWR) : -EROFS;
    int error = fd < 0 ? fd : intent_begin_mtime_change(file);
    struct stat st;

    if (error) {
        io_close(fd);
        return error;
    }
    *rewrite = (struct rewrite){.file = file, .content = content_on_cpu(&file->content, NULL)};
    rewrite->content.inode.fd = fd;
    stat_overlay_lock_for_change(inode.key);
    if (fstat(fd, &st) < 0)
        error = io_error();
    else if (state_is_edited(file->state, &st))
        error = -EAGAIN;
    else /* Whoever may write to a file but not set its mtime learns that before it changes. */
        error = restore_mtime(rewrite);
    if (error) {
        let_go(rewrite);
        intent_end_mtime_change(file);
        load_refresh(file);
    }
    return error;
}

void rewrite_keep_privileges(struct rewrite *rewrite)
{
    rewrite->privileges = privileges_of(rewrite->content.inode.fd);
}

int rewrite_sector(struct rewrite *rewrite, const uint8_t sector[4096], struct range stored)
{
    int fd = rewrite->content.inode.fd;
    int error = io_write_at(fd, sector, stored.end - stored.start, stored.start, NULL);

    /* To write part of a sector the kernel reads it, so a bad last one is written whole. */
    if (error == -EIO && stored.end % 4096 &&
        !(error = io_write_at(fd, sector, 4096, stored.start, NULL)))
        error = io_result(ftruncate(fd, (off_t)stored.end));
    return error;
}

int rewrite_extend(struct rewrite *rewrite, uint64_t stored_size)
{
    return (uint64_t)rewrite->file->state->seen.st_size < stored_size
               ? io_result(ftruncate(rewrite->content.inode.fd, (off_t)stored_size))
               : 0;
}

int rewrite_end(struct rewrite *rewrite, int error)
{
    struct inode inode = rewrite->content.inode;
    int restored = restore_mtime(rewrite);

    if (!restored)
        restored = privileges_restore(inode.fd, &rewrite->privileges);
    let_go(rewrite);
    load_note_own_change(rewrite->file);
    intent_end_mtime_change(rewrite->file);
    return error ? error : restored;
}

static int resize(struct rewrite *rewrite, uint64_t actual, uint64_t size)
{
    struct file *file = rewrite->file;
    struct stat cut = {.st_size = (off_t)content_stored_size(&file->content, size)};

    /* A last cipher page that is right as it is stays the page that parity knows. */
    if (actual > size && content_size(&file->content, &cut) == size)
        return io_result(ftruncate(rewrite->content.inode.fd, cut.st_size));
    state_note_new_pages(file->machine, (struct range){min_u64(actual, size), RANGE_ENDLESS});
    backlog_note_change(file);
    return content_resize(&rewrite->content, actual, size);
}

int rewrite_size_and_mtime(struct file *file)
{
    const struct file_state *state = file->state;
    uint64_t size = state->size, actual = content_size(&file->content, &state->seen);
    bool resizes = content_stored_size(&file->content, size) != (uint64_t)state->seen.st_size;
    struct table_totals missing = {0};
    struct rewrite rewrite;
    int error = resizes ? table_total(state->table,
                                      blocks_of(file, (struct range){actual, size}, size), &missing)
                        : 0;

    if (error < 0)
        return error;
    resizes &= !missing.file_csum;
    if (!resizes && record_mtime_matches(state->rightful_mtime, state->seen.st_mtim))
        return 0;
    if ((error = rewrite_begin(&rewrite, file)))
        return error;
    return rewrite_end(&rewrite, resizes ? resize(&rewrite, actual, size) : 0);
}
