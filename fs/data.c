/* The content of open files. All of it goes through the cache. */
#include <fcntl.h>
#include <unistd.h>

#include "base/util.h"
#include "fs/bypass.h"
#include "fs/handle.h"
#include "fs/killpriv.h"
#include "fs/operations.h"
#include "fs/page_cache.h"
#include "store/filesystem.h"

#define ZERO_MODES (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)
#define ALLOCATE_MODES (FALLOC_FL_KEEP_SIZE | ZERO_MODES)

/* The most that Linux moves in one call. The reply has only 32 bits for the count. */
#define COPY_MAX_BYTES 0x7ffff000

static int check_reader(fuse_req_t req, const struct handle *handle)
{
    struct cancel cancel = request_cancel_if_ending(req);

    return handle->unchecked ? file_require_protected(handle->file, &cancel) : 0;
}

void data_read(fuse_req_t req, fuse_ino_t id, size_t length, off_t offset,
               struct fuse_file_info *info)
{
    const struct handle *handle = handle_of(info);
    int error = check_reader(req, handle);
    struct read_buffer buffer;

    (void)id;
    if (error) {
        fuse_reply_err(req, -error);
        return;
    }

    struct range range = {(uint64_t)offset, (uint64_t)offset + length};
    ssize_t result = file_read(handle->file, range.start, length, &buffer);
    /* Only a direct read has a lock owner. */
    if (!info->lock_owner && bypass_note_read(handle->target.node, range)) {
        file_read_end(&buffer);
        result = file_read(handle->file, range.start, length, &buffer);
    }
    if (result >= 0 && fs_has_strict_atime(handle->target.fs))
        stat_overlay_touch_atime(handle->target.inode);
    if (result < 0)
        fuse_reply_err(req, (int)-result);
    else
        fuse_reply_buf(req, (const char *)buffer.data, (size_t)result);
    file_read_end(&buffer);
}

static void reply_written(fuse_req_t req, ssize_t result)
{
    if (result < 0)
        fuse_reply_err(req, (int)-result);
    else
        fuse_reply_write(req, (size_t)result);
}

struct write_call {
    fuse_req_t req;
    struct node *node;
    uint64_t offset;
    bool direct, sync;
    bool misplaced; /* an append, and the file does not end at the offset */
    bool stale;     /* other handles' pages must be dropped */
    struct bypass bypass;
};

/* Around a direct write the kernel neither syncs, nor reliably drops other handles' pages. */
static void reply_unless_more_is_due(void *context, ssize_t result)
{
    struct write_call *call = context;
    uint64_t end = call->offset + (result < 0 ? 0 : (uint64_t)result);

    if (result > 0)
        page_cache_note_end(call->node, (off_t)end);
    if (call->direct)
        call->stale = bypass_applied(
            &call->bypass, (struct range){call->offset, call->misplaced ? RANGE_ENDLESS : end});
    else
        page_cache_mark_stale(call->node);
    if (!call->stale && !call->sync)
        reply_written(call->req, result);
}

static void reply_unless_refused(void *call, ssize_t result)
{
    if (result != -EPERM)
        reply_unless_more_is_due(call, result);
}

/* An append-only file can take no record, so this is an edit like that of another program. */
static ssize_t append_past_cache(const struct handle *handle, const char *data, size_t length)
{
    /* As a changed file, it would have its damage read unchecked. */
    int fd = file_has_known_damage(handle->file)
                 ? -EIO
                 : stat_overlay_open(handle->target.inode, O_WRONLY | O_APPEND);
    ssize_t written = fd < 0 ? fd : io_result(write(fd, data, length));

    io_close(fd);
    return written;
}

/* A mapped page comes back through any handle, and from no process. */
static void write_back(fuse_req_t req, const struct handle *handle, char *pages, struct range range)
{
    ssize_t kept = bypass_begin_writeback(&handle->target, handle->file, pages, range);
    ssize_t written =
        kept > 0 ? file_write(handle->file, pages, (size_t)kept, range.start, NULL) : kept;

    bypass_end_writeback(handle->target.node);
    page_cache_mark_stale(handle->target.node);
    reply_written(req, kept >= 0 && written == kept ? (ssize_t)(range.end - range.start) : written);
}

/* With strict, another handle's O_TRUNC can come at any moment of a write. */
static bool kernel_knows_size(const struct handle *handle)
{
    return !handle->target.fs->options.strict && !handle->size_was_stale &&
           !file_was_resized_unasked(handle->file);
}

static bool ends_at(const struct target *target, uint64_t offset)
{
    struct stat st;

    return file_stat(target->fs->cache, target->inode, &st) == 0 && (uint64_t)st.st_size == offset;
}

static void write_for_caller(fuse_req_t req, struct handle *handle, const char *data,
                             struct range range, const struct fuse_file_info *info)
{
    const struct target *target = &handle->target;
    int flags = info->flags;
    size_t length = range.end - range.start;
    /* RWF_NOAPPEND leaves the flag on, so the kernel's offset counts if its size is current. */
    bool to_end = (flags & O_APPEND) && !kernel_knows_size(handle);
    struct write_call call = {
        .req = req,
        .node = target->node,
        .offset = range.start,
        .misplaced = to_end && !ends_at(target, range.start),
        /* A write that has a lock owner comes from O_DIRECT, and holds no page. */
        .direct = handle->direct || info->lock_owner,
        .sync = handle->direct && (flags & O_DSYNC),
    };
    int error = killpriv_clear_set_id(req, target);

    if (error) {
        fuse_reply_err(req, -error);
        return;
    }
    if (call.direct)
        bypass_begin(&call.bypass, target);

    ssize_t written =
        handle->append_only
            ? -EPERM
            : file_write(handle->file, data, length, to_end ? FILE_APPEND : range.start,
                         &(struct write_reply){reply_unless_refused, &call});
    if (written == -EPERM) {
        if ((flags & O_APPEND) && !target->fs->volume->key &&
            (handle->append_only || filesystem_locks_attributes(target->inode.fd)))
            written = append_past_cache(handle, data, length);
        reply_unless_more_is_due(&call, written);
    }
    if (call.stale && written > 0)
        bypass_announce_end(&call.bypass, handle->file, range.start + (uint64_t)written);
    if (call.stale)
        bypass_end(&call.bypass);
    if (call.sync && written > 0)
        error = file_sync(handle->file, (flags & O_SYNC) != O_SYNC, &handle->sync_cursor);
    if (call.stale || call.sync)
        reply_written(req, error ? error : written);
    /* The kernel has put the bytes where it took the end to be. */
    if (call.misplaced && !call.direct)
        page_cache_invalidate(target->fs, target->node, (off_t)range.start, 0);
}

void data_write(fuse_req_t req, fuse_ino_t id, const char *data, size_t length, off_t offset,
                struct fuse_file_info *info)
{
    struct handle *handle = handle_of(info);
    struct range range = {(uint64_t)offset, (uint64_t)offset + length};

    (void)id;
    /* The release may come as soon as the writer has its answer. */
    handle->references++;
    /* The buffer is this thread's own. */
    if (info->writepage)
        write_back(req, handle, (char *)data, range);
    else
        write_for_caller(req, handle, data, range, info);
    handle_put(handle);
}

void data_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
    struct handle *handle = handle_of(info);

    (void)id;
    fuse_reply_err(req, -file_sync(handle->file, data_only, &handle->sync_cursor));
}

void data_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t length,
                    struct fuse_file_info *info)
{
    const struct handle *handle = handle_of(info);
    int error = mode & ~ALLOCATE_MODES ? -EOPNOTSUPP : killpriv_clear_set_id(req, &handle->target);

    (void)id;
    if (!error && handle->append_only)
        error = -EPERM;
    if (error) {
        fuse_reply_err(req, -error);
        return;
    }

    struct range range = {(uint64_t)offset, (uint64_t)offset + (uint64_t)length};
    struct bypass bypass;

    bypass_begin(&bypass, &handle->target);
    error = file_allocate(handle->file, mode, range.start, (uint64_t)length);
    if (!error && !(mode & FALLOC_FL_KEEP_SIZE))
        page_cache_note_end(handle->target.node, offset + length);
    if (bypass_applied(&bypass, !error && (mode & ZERO_MODES) ? range : (struct range){0}))
        bypass_end(&bypass);
    fuse_reply_err(req, -error);
}

void data_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                struct fuse_file_info *info)
{
    int64_t found =
        offset < 0 ? -ENXIO : file_seek(handle_of(info)->file, (uint64_t)offset, whence);

    (void)id;
    if (found < 0)
        fuse_reply_err(req, (int)-found);
    else
        fuse_reply_lseek(req, found);
}

/* Returns result, which is the bytes that were copied to this offset, or an error. */
static ssize_t end_piece(struct bypass *bypass, uint64_t offset, ssize_t result)
{
    struct range changed = {offset, offset + (result < 0 ? 0 : (uint64_t)result)};

    if (result > 0)
        page_cache_note_end(bypass->target->node, (off_t)changed.end);
    if (bypass_applied(bypass, changed))
        bypass_end(bypass);
    return result;
}

static size_t clone_piece(struct file *from, const struct handle *sink, uint64_t offset,
                          size_t length)
{
    struct bypass bypass;

    bypass_begin(&bypass, &sink->target);
    return (size_t)end_piece(&bypass, offset,
                             (ssize_t)file_clone(from, sink->file, offset, length));
}

static ssize_t copy_piece(struct file *from, uint64_t from_offset, const struct handle *sink,
                          uint64_t to_offset, size_t length)
{
    struct read_buffer buffer;
    struct bypass bypass;
    ssize_t result = file_read(from, from_offset, length, &buffer);

    if (result > 0) {
        bypass_begin(&bypass, &sink->target);
        result = end_piece(&bypass, to_offset,
                           file_write(sink->file, buffer.data, (size_t)result, to_offset, NULL));
    }
    file_read_end(&buffer);
    return result;
}

void data_copy(fuse_req_t req, fuse_ino_t from_id, off_t from_offset, struct fuse_file_info *from,
               fuse_ino_t to_id, off_t to_offset, struct fuse_file_info *to, size_t length,
               int flags)
{
    const struct handle *source = handle_of(from), *sink = handle_of(to);
    ssize_t result = flags ? -EINVAL : check_reader(req, source);
    struct cancel cancel = request_cancel(req);
    size_t done = 0;

    (void)from_id;
    (void)to_id;
    /* The kernel would drop the pages at both ends with their stores. Now it reads and writes. */
    if (result == 0 && page_cache_may_be_dirty(sink->target.node, (uint64_t)to_offset))
        result = -EOPNOTSUPP;
    if (result == 0)
        result = killpriv_clear_set_id(req, &sink->target);
    length = min_u64(length, COPY_MAX_BYTES);
    if (result == 0 && from_offset == to_offset &&
        (done = clone_piece(source->file, sink, (uint64_t)to_offset, length)))
        length = done;
    while (result >= 0 && done < length && !(done && cancel.requested(cancel.context))) {
        result = copy_piece(source->file, (uint64_t)from_offset + done, sink,
                            (uint64_t)to_offset + done, min_u64(length - done, FILE_IO_MAX_BYTES));
        if (result <= 0)
            break;
        done += (size_t)result;
    }
    reply_written(req, done ? (ssize_t)done : result);
}
