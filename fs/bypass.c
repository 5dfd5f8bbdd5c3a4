#include "fs/bypass.h"

#include <string.h>

#include "base/util.h"
#include "fs/page_cache.h"

static uint64_t page_of(const struct bypass *bypass, uint64_t offset)
{
    return offset / BYPASS_PAGE_BYTES - bypass->changed.start / BYPASS_PAGE_BYTES;
}

static void publish(struct node *node, struct bypass *bypass)
{
    pthread_mutex_lock(&node->cached.lock);
    node->cached.bypass = bypass;
    pthread_mutex_unlock(&node->cached.lock);
}

void bypass_begin(struct bypass *bypass, const struct target *target)
{
    *bypass = (struct bypass){.target = target, .old_size = page_cache_size(target->node)};
    pthread_rwlock_wrlock(&target->node->cached.writeback_lock);
}

bool bypass_applied(struct bypass *bypass, struct range changed)
{
    struct node *node = bypass->target->node;
    bool in_use = page_cache_mark_stale(node) && changed.start < changed.end;

    if (in_use) {
        bypass->changed = changed;
        bypass->size_unannounced = changed.end > bypass->old_size;
        publish(node, bypass);
    }
    pthread_rwlock_unlock(&node->cached.writeback_lock);
    return in_use;
}

static void drop_pages(const struct bypass *bypass)
{
    /* What a mapping has stored past the old end must not become content. */
    uint64_t start = min_u64(bypass->changed.start, bypass->old_size), end = bypass->changed.end;

    page_cache_invalidate(bypass->target->fs, bypass->target->node, (off_t)start,
                          end == RANGE_ENDLESS ? 0 : (off_t)(end - start));
}

void bypass_announce_end(struct bypass *bypass, struct file *file, uint64_t end)
{
    const struct target *target = bypass->target;
    struct read_buffer last;

    if (!bypass->size_unannounced || !page_cache_may_be_dirty(target->node, 0))
        return;
    /* Or readers would find the zeros of the old last page within the new size. */
    drop_pages(bypass);
    if (file_read(file, end - 1, 1, &last) == 1)
        page_cache_extend(target->fs, target->node, end, *last.data);
    file_read_end(&last);
    pthread_mutex_lock(&target->node->cached.lock);
    bypass->size_unannounced = false;
    pthread_mutex_unlock(&target->node->cached.lock);
}

void bypass_end(struct bypass *bypass)
{
    drop_pages(bypass);
    publish(bypass->target->node, NULL);
}

bool bypass_note_read(struct node *node, struct range range)
{
    pthread_mutex_lock(&node->cached.lock);
    struct bypass *bypass = node->cached.bypass;

    range = bypass ? range_intersect(range, bypass->changed) : (struct range){0};
    if (range.start < range.end && !bypass->size_unannounced)
        for (uint64_t page = page_of(bypass, range.start);
             page <= page_of(bypass, range.end - 1) && page < BYPASS_PAGES; page++)
            bypass->reread[page] = true;
    pthread_mutex_unlock(&node->cached.lock);
    return range.start < range.end;
}

/* pages starts at offset. */
static int refresh_old_pages(const struct bypass *bypass, struct file *file, char *pages,
                             uint64_t offset, struct range range)
{
    struct read_buffer now;
    ssize_t length = file_read(file, range.start, range.end - range.start, &now);
    uint64_t end = range.start + (length < 0 ? 0 : (uint64_t)length);

    for (uint64_t at = range.start, next; at < end; at = next) {
        uint64_t page = page_of(bypass, at);

        next = min_u64(round_up(at + 1, BYPASS_PAGE_BYTES), end);
        if (page >= BYPASS_PAGES || !bypass->reread[page])
            memcpy(pages + (at - offset), now.data + (at - range.start), next - at);
    }
    file_read_end(&now);
    return length < 0 ? (int)length : 0;
}

ssize_t bypass_begin_writeback(const struct target *target, struct file *file, char *pages,
                               struct range range)
{
    struct node_cache *cached = &target->node->cached;
    struct stat st;

    pthread_rwlock_rdlock(&cached->writeback_lock);
    pthread_mutex_lock(&cached->lock);
    struct bypass bypass = cached->bypass ? *cached->bypass : (struct bypass){0};
    pthread_mutex_unlock(&cached->lock);

    if (file_stat(target->fs->cache, target->inode, &st) == 0)
        range.end = max_u64(range.start, min_u64(range.end, (uint64_t)st.st_size));

    struct range old = range_intersect(range, bypass.changed);
    int error = old.start < old.end ? refresh_old_pages(&bypass, file, pages, range.start, old) : 0;
    return error ? error : (ssize_t)(range.end - range.start);
}

void bypass_end_writeback(struct node *node)
{
    pthread_rwlock_unlock(&node->cached.writeback_lock);
}
