#include "fs/handle.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "fs/bypass.h"
#include "fs/killpriv.h"
#include "fs/operations.h"
#include "fs/page_cache.h"

/* Takes over the target, even when it returns NULL. */
static struct handle *new_handle(const struct target *target, struct fuse_file_info *info)
{
    struct handle *handle = calloc(1, sizeof(*handle));
    struct fs *fs = target->fs;

    if (!handle) {
        target_close(target);
        return NULL;
    }
    handle->target = *target;
    handle->references = 1;
    pthread_mutex_init(&handle->lock, NULL);
    list_init(&handle->link);
    pthread_mutex_lock(&fs->lock);
    list_append(&fs->handles, &handle->link);
    pthread_mutex_unlock(&fs->lock);
    info->fh = (uintptr_t)handle;
    return handle;
}

int handle_end_repair(struct handle *handle, struct repair_outcome *outcome)
{
    int error = file_repair_end(handle->repair, outcome);

    file_put(handle->repaired, handle->repaired_flags);
    handle->repair = NULL;
    return error;
}

static bool can_dirty_pages(const struct handle *handle)
{
    return handle->readable && (handle->file_flags & FILE_WRITE);
}

void handle_put(struct handle *handle)
{
    struct fs *fs = handle->target.fs;

    if (--handle->references)
        return;
    pthread_mutex_lock(&fs->lock);
    list_remove(&handle->link);
    pthread_mutex_unlock(&fs->lock);
    if (handle->repair)
        handle_end_repair(handle, &(struct repair_outcome){0});
    if (handle->file) {
        if (!handle->direct)
            page_cache_remove_reader(handle->target.node, can_dirty_pages(handle));
        file_put(handle->file, handle->file_flags);
    }
    if (handle->stream)
        closedir(handle->stream);
    target_close(&handle->target);
    pthread_mutex_destroy(&handle->lock);
    free(handle);
}

void handle_put_all(struct fs *fs)
{
    for (struct list *link = fs->handles.next, *next; link != &fs->handles; link = next) {
        next = link->next;
        handle_put(CONTAINER_OF(link, struct handle, link));
    }
}

/* Only with strict. Otherwise the kernel keeps the flag to itself, and sets the size afterwards. */
static int truncate_on_open(fuse_req_t req, const struct handle *handle)
{
    struct bypass bypass;
    int error = killpriv_clear_set_id(req, &handle->target);

    if (error)
        return error;
    bypass_begin(&bypass, &handle->target);
    if (!(error = file_truncate(handle->file, 0)))
        page_cache_note_end(handle->target.node, 0);
    /* The kernel drops its pages itself, and none is written back past the end. */
    bypass_applied(&bypass, (struct range){0});
    return error;
}

static int finish_open(fuse_req_t req, struct handle *handle, struct fuse_file_info *info)
{
    const struct target *target = &handle->target;
    int error = 0;

    if (info->flags & O_TRUNC)
        return truncate_on_open(req, handle);
    if (target->fs->options.strict && !handle->unchecked) {
        struct cancel cancel = request_cancel_if_ending(req);

        error = file_require_protected(handle->file, &cancel);
    }
    return error ? error : page_cache_revalidate(target, info, &handle->size_was_stale);
}

/* See append_past_cache. */
static int open_append_only(struct handle *handle, struct file **file)
{
    const struct target *target = &handle->target;
    int fd = stat_overlay_open(target->inode, O_WRONLY | O_APPEND);

    if (fd < 0)
        return fd;
    close(fd);
    /* A direct handle cannot be mapped for writing. */
    handle->append_only = handle->direct = true;
    handle->file_flags = 0;
    return target_get_file(target, 0, file);
}

int handle_start(fuse_req_t req, const struct target *target, bool created,
                 struct fuse_file_info *info)
{
    struct handle *handle = new_handle(target, info);
    int access = info->flags & O_ACCMODE;
    struct file *file;

    if (!handle)
        return -ENOMEM;
    if (created || access != O_RDONLY || (info->flags & O_TRUNC))
        handle->file_flags = FILE_WRITE | (created ? FILE_CREATED : 0);
    handle->readable = access != O_WRONLY;
    handle->unchecked =
        target->fs->options.strict && !handle->file_flags && (info->flags & O_ASYNC);
    /*
     * A write-only handle cannot be mapped, and so saves a copy and a request with each write.
     * Beside a mapping it is safer in the kernel's pages, unless the kernel may be wrong about the
     * offset.
     */
    handle->direct = handle->unchecked ||
                     (!handle->readable &&
                      ((info->flags & O_APPEND) || !page_cache_may_be_dirty(target->node, 0)));

    int error = target_get_file(target, handle->file_flags, &file);
    if (error == -EPERM && (info->flags & (O_APPEND | O_TRUNC)) == O_APPEND &&
        !target->fs->volume->key)
        error = open_append_only(handle, &file);
    if (!error) {
        info->direct_io = handle->direct;
        handle->file = file;
        handle->sync_cursor = file_sync_cursor(file);
        if (!handle->direct)
            page_cache_add_reader(target->node, can_dirty_pages(handle));
        error = created ? 0 : finish_open(req, handle, info);
    }
    if (error)
        handle_put(handle);
    return error;
}

static void reply_open(fuse_req_t req, const struct fuse_file_info *info, int error)
{
    if (error)
        fuse_reply_err(req, -error);
    else if (fuse_reply_open(req, info) < 0)
        handle_put(handle_of(info));
}

void handle_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct target target;
    int error = target_open(&target, fs_of(req), id);

    reply_open(req, info, error ? error : handle_start(req, &target, false, info));
}

static int start_directory(const struct target *target, struct fuse_file_info *info)
{
    const struct fs_options *options = &target->fs->options;
    struct handle *handle = new_handle(target, info);

    if (!handle)
        return -ENOMEM;
    /* Opening "." would need search permission too. */
    handle->stream = opendir(io_link(target->inode.fd).path);
    if (handle->stream && (options->read_only || (options->flags & (MS_NOATIME | MS_NODIRATIME))))
        fcntl(dirfd(handle->stream), F_SETFL, O_NOATIME);
    if (handle->stream)
        return 0;

    int error = io_error();
    handle_put(handle);
    return error;
}

void handle_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct target target;
    int error = target_open(&target, fs_of(req), id);

    reply_open(req, info, error ? error : start_directory(&target, info));
}

void handle_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    handle_put(handle_of(info));
    fuse_reply_err(req, 0);
}
