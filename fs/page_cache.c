#include "fs/page_cache.h"

#include <unistd.h>

#include "base/util.h"
#include "fs/metadata.h"

void page_cache_add_reader(struct node *node, bool mappable)
{
    pthread_mutex_lock(&node->cached.lock);
    node->cached.readers++;
    node->cached.mappable += mappable;
    pthread_mutex_unlock(&node->cached.lock);
}

void page_cache_remove_reader(struct node *node, bool mappable)
{
    pthread_mutex_lock(&node->cached.lock);
    node->cached.readers--;
    node->cached.mappable -= mappable;
    pthread_mutex_unlock(&node->cached.lock);
}

bool page_cache_may_be_dirty(struct node *node, uint64_t from)
{
    pthread_mutex_lock(&node->cached.lock);
    bool dirty = node->cached.mappable &&
                 from < round_up((uint64_t)node->cached.reported_size, (uint64_t)getpagesize());
    pthread_mutex_unlock(&node->cached.lock);
    return dirty;
}

uint64_t page_cache_size(struct node *node)
{
    pthread_mutex_lock(&node->cached.lock);
    off_t size = node->cached.reported_size;
    pthread_mutex_unlock(&node->cached.lock);
    return (uint64_t)size;
}

bool page_cache_mark_stale(struct node *node)
{
    pthread_mutex_lock(&node->cached.lock);
    node->cached.pages_version = (struct file_version){0};
    bool read = node->cached.readers > 0;
    pthread_mutex_unlock(&node->cached.lock);
    return read;
}

void page_cache_note_end(struct node *node, off_t end)
{
    pthread_mutex_lock(&node->cached.lock);
    if (!end || end > node->cached.reported_size)
        node->cached.reported_size = end;
    pthread_mutex_unlock(&node->cached.lock);
}

int page_cache_revalidate(const struct target *target, struct fuse_file_info *info, bool *resized)
{
    struct node_cache *cached = &target->node->cached;
    struct stat st;
    int error = metadata_stat(target, &st);

    if (error)
        return error;
    pthread_mutex_lock(&cached->lock);
    /* The daemon does not hear of reads from the kernel's cache. */
    info->keep_cache =
        !fs_has_strict_atime(target->fs) && file_version_matches(&cached->pages_version, &st);
    cached->pages_version = file_version_of(&st);
    *resized = cached->reported_size != st.st_size;
    pthread_mutex_unlock(&cached->lock);

    /* Reads would stop at the old size. Dropping attributes alone waits for nothing. */
    if (*resized)
        fuse_lowlevel_notify_inval_inode(target->fs->session, node_id(target->node), -1, 0);
    return 0;
}

void page_cache_invalidate(struct fs *fs, const struct node *node, off_t offset, off_t length)
{
    pthread_rwlock_rdlock(&fs->notify_lock);
    if (!fs->stopping)
        fuse_lowlevel_notify_inval_inode(fs->session, node_id(node), offset, length);
    pthread_rwlock_unlock(&fs->notify_lock);
}

void page_cache_extend(struct fs *fs, const struct node *node, uint64_t size, uint8_t last_byte)
{
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(1);

    data.buf[0].mem = &last_byte;
    pthread_rwlock_rdlock(&fs->notify_lock);
    if (!fs->stopping)
        fuse_lowlevel_notify_store(fs->session, node_id(node), (off_t)size - 1, &data, 0);
    pthread_rwlock_unlock(&fs->notify_lock);
}
