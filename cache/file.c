/* Opening and closing files in use, and their size as the mount shows it. */
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "cache/backlog.h"
#include "cache/evidence.h"
#include "cache/index.h"
#include "cache/lifetime.h"
#include "cache/load.h"
#include "cache/write_completion.h"
#include "store/filesystem.h"
#include "store/unlinked_dir.h"

/* Takes over fd, which may be an error. Users of the old one hold no lock, so its number stays. */
static int replace_descriptor(struct file *file, int fd)
{
    int old_fd = file->content.inode.fd, result = fd;

    if (fd >= 0 && file->cache->options.keeps_atime)
        fcntl(fd, F_SETFL, O_NOATIME);
    if (fd >= 0 && old_fd >= 0) {
        result = io_result(dup3(fd, old_fd, O_CLOEXEC));
        close(fd);
    } else if (fd >= 0) {
        file->content.inode.fd = fd;
    }
    if (result >= 0)
        file->keeps_atime = false;
    return result < 0 ? result : 0;
}

static int open_descriptor(struct file *file, struct inode inode, unsigned flags)
{
    bool write = flags & (FILE_WRITE | FILE_CREATED);
    int old_fd = file->content.inode.fd;

    if (old_fd >= 0 && (file->writable || !write))
        return write && filesystem_locks_attributes(old_fd) ? -EPERM : 0;

    int error = replace_descriptor(file, flags & (FILE_CREATED | FILE_OPENED)
                                             ? io_result(fcntl(inode.fd, F_DUPFD_CLOEXEC, 0))
                                             : stat_overlay_open(inode, write ? O_RDWR : O_RDONLY));
    if (!error)
        file->writable = write;
    return error;
}

int file_get(struct cache *cache, struct inode inode, unsigned flags, struct file **out)
{
    bool reopened;

    if ((flags & ~FILE_OPENED) && !cache_is_writable(cache))
        return -EROFS;

    struct file *file = lifetime_acquire(cache, inode.key, &reopened);
    if (!file)
        return -ENOMEM;
    pthread_rwlock_wrlock(&file->lock);
    int error = open_descriptor(file, inode, flags);
    if (!error && file->state->is == STATE_UNLOADED) {
        error = load_file(file, flags & FILE_CREATED);
    } else if (!error) {
        if (reopened)
            state_doubt_table(file->machine);
        error = load_refresh(file);
    }
    pthread_rwlock_unlock(&file->lock);
    if (error) {
        lifetime_release(file, false);
        return error;
    }
    file->writers += (flags & FILE_WRITE) != 0;
    *out = file;
    return 0;
}

struct file *file_hold(struct file *file)
{
    return index_find(file->cache->index, file->content.inode.key, &(bool){false});
}

void file_put(struct file *file, unsigned flags)
{
    if ((flags & FILE_WRITE) && --file->writers == 0 && !file->state->unlinked) {
        pthread_rwlock_wrlock(&file->lock);
        completion_submit_tail(file);
        pthread_rwlock_unlock(&file->lock);
    }
    backlog_note_close(file);
    lifetime_release(file, false);
}

bool file_was_resized_unasked(struct file *file)
{
    pthread_rwlock_rdlock(&file->lock);
    bool resized = file->state->resized_unasked || load_is_stale(file);
    pthread_rwlock_unlock(&file->lock);
    return resized;
}

bool file_has_known_damage(struct file *file)
{
    pthread_rwlock_wrlock(&file->lock);
    bool damaged = evidence_of_any_damage(file);
    pthread_rwlock_unlock(&file->lock);
    return damaged;
}

const char *file_strerror(int error)
{
    if (error == -EPROTONOSUPPORT)
        return "its record has an unknown version or field, and needs a newer sumfs";
    if (error == -ENOKEY)
        return "it is encrypted, and the volume's key file is missing";
    return strerror(-error);
}

void file_unlinked(struct cache *cache, struct inode inode)
{
    struct file *file;
    struct stat st;

    if (fstat(inode.fd, &st) == 0 && unlinked_dir_links(inode.fd, &st) == 0 &&
        file_get(cache, inode, 0, &file) == 0)
        file_put(file, 0);
}

void file_linked(struct file *file, int path_fd)
{
    struct inode inode = {path_fd, file->content.inode.key};

    pthread_rwlock_wrlock(&file->lock);
    /* The log and the catalogue go by the descriptor's path. */
    if (inode_key_matches_fd(inode.key, path_fd))
        replace_descriptor(file, stat_overlay_open(inode, O_RDWR));
    load_refresh(file);
    pthread_rwlock_unlock(&file->lock);
    index_set_dirty(file);
}

bool file_is_loaded(struct cache *cache, struct inode_key key)
{
    return index_has(cache->index, key);
}

static uint64_t size_of_loaded(struct file *file, const struct stat *st)
{
    uint64_t size = file->state->size;

    /* Only a size that does not fit is worth a wait for the file's lock. */
    if ((cache_is_encrypted(file->cache) ? pages_stored_size(size) : size) == (uint64_t)st->st_size)
        return size;
    pthread_rwlock_wrlock(&file->lock);
    if (load_refresh(file) == 0)
        size = file->state->size;
    pthread_rwlock_unlock(&file->lock);
    return size;
}

int file_stat(struct cache *cache, struct inode inode, struct stat *st)
{
    bool reopened;
    struct file *file = index_find(cache->index, inode.key, &reopened);
    int error = stat_overlay_stat(inode, st);
    bool loaded = file && file->state->is != STATE_UNLOADED;

    if (!error && loaded)
        st->st_size = (off_t)size_of_loaded(file, st);
    else if (!error)
        st->st_size = (off_t)load_peek_size(cache, inode, st);
    if (!error)
        st->st_nlink = unlinked_dir_links(loaded ? file->content.inode.fd : inode.fd, st);
    if (file)
        lifetime_release(file, false);
    return error;
}
