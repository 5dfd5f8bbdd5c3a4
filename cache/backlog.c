#include "cache/backlog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "cache/index.h"
#include "cache/lifetime.h"
#include "cache/pass.h"

/* A file is often opened again at once, or deleted. */
#define DELAY_NS SECOND_NS

/* A file that keeps being changed gets no more than a tenth of the thread's time. */
#define BACKOFF_FACTOR 10

#define BUSY_POLL_NS (10 * MILLISECOND_NS)

/* A file that has left the queue, and is not done yet. */
struct building {
    struct list link;
    uint64_t size;
    atomic_uint_fast64_t done_bytes;
};

struct backlog {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct list files; /* by the time when they are due */
    unsigned count;
    struct list building;
    bool stopping;
};

static struct file *file_of(struct list *link)
{
    return CONTAINER_OF(link, struct file, backlog.link);
}

/* No lock. Failures are logged, and a write that comes between marks the file again. */
static void build(struct file *file, const struct cancel *cancel, atomic_uint_fast64_t *progress)
{
    struct backlog_entry *entry = &file->backlog;
    struct pass_request request = {
        .goal = PASS_PROTECT, .trusts_headers = true, .progress_bytes = progress};
    struct pass_result result;

    while (atomic_exchange(&entry->busy, true)) {
        if (is_cancelled(cancel))
            return;
        clock_sleep(BUSY_POLL_NS);
    }

    uint64_t start_ns = clock_now_ns();
    if (file->cache->parity_percent && atomic_exchange(&entry->changed, false)) {
        if (pass_run(file, &request, cancel, &result) == -EINTR)
            backlog_note_change(file);
        entry->last_build_ns = clock_now_ns() - start_ns;
    }
    entry->busy = false;
}

static bool is_unlinked(void *file)
{
    return ((struct file *)file)->state->unlinked;
}

/* Takes a file that is in the queue out of it. Drops the lock meanwhile. */
static void serve(struct backlog *backlog, struct file *file)
{
    struct building building = {.size = file->state->size};

    list_remove(&file->backlog.link);
    file->backlog.queued = false;
    backlog->count--;
    list_init(&building.link);
    list_append(&backlog->building, &building.link);
    pthread_mutex_unlock(&backlog->lock);
    /* The last writer to close it queues it again. */
    if (!file->writers && !file->state->unlinked)
        build(file, &(struct cancel){is_unlinked, file}, &building.done_bytes);
    lifetime_release(file, false);
    pthread_mutex_lock(&backlog->lock);
    list_remove(&building.link);
}

static void *serve_when_due(void *context)
{
    struct backlog *backlog = context;

    pthread_mutex_lock(&backlog->lock);
    while (backlog->count || !backlog->stopping) {
        struct file *first = backlog->count ? file_of(backlog->files.next) : NULL;

        if (!first)
            pthread_cond_wait(&backlog->wake, &backlog->lock);
        else if (first->backlog.due_ns > clock_now_ns())
            clock_wait_until(&backlog->wake, &backlog->lock, first->backlog.due_ns);
        else
            serve(backlog, first);
    }
    pthread_mutex_unlock(&backlog->lock);
    return NULL;
}

/* Under the lock. */
static void enqueue(struct backlog *backlog, struct file *file)
{
    struct backlog_entry *entry = &file->backlog;
    struct list *later = &backlog->files;

    index_find(file->cache->index, file->content.inode.key, &(bool){false});
    entry->queued = true;
    entry->due_ns = clock_now_ns() + max_u64(DELAY_NS, entry->last_build_ns * BACKOFF_FACTOR);
    while (later->prev != &backlog->files && file_of(later->prev)->backlog.due_ns > entry->due_ns)
        later = later->prev;
    list_init(&entry->link);
    list_append(later, &entry->link);
    backlog->count++;
    if (backlog->files.next == &entry->link)
        pthread_cond_signal(&backlog->wake);
}

void backlog_note_close(struct file *file)
{
    struct backlog *backlog = file->cache->backlog;
    bool unlinked = file->state->unlinked;

    if (!file->cache->parity_percent)
        file->backlog.changed = false;
    if (!backlog || !(unlinked || (file->backlog.changed && !file->writers)))
        return;
    pthread_mutex_lock(&backlog->lock);
    if (unlinked && file->backlog.queued)
        serve(backlog, file);
    else if (!unlinked && !file->backlog.queued)
        enqueue(backlog, file);
    /* Each holds descriptors. */
    if (backlog->count > index_limit(file->cache->index) / 2)
        serve(backlog, file_of(backlog->files.next));
    pthread_mutex_unlock(&backlog->lock);
}

void file_finish_parity(struct file *file, const struct cancel *cancel)
{
    if (file->cache->backlog)
        build(file, cancel, NULL);
}

struct parity_backlog cache_parity_backlog(struct cache *cache, bool hasten)
{
    struct backlog *backlog = cache->backlog;
    struct parity_backlog left = {0};

    if (!backlog)
        return left;
    pthread_mutex_lock(&backlog->lock);
    list_for_each (link, &backlog->files) {
        left.files++;
        left.bytes += file_of(link)->state->size;
        if (hasten)
            file_of(link)->backlog.due_ns = 0;
    }
    list_for_each (link, &backlog->building) {
        const struct building *building = CONTAINER_OF(link, struct building, link);

        left.files++;
        left.bytes += building->size - min_u64(building->done_bytes, building->size);
    }
    pthread_cond_signal(&backlog->wake);
    pthread_mutex_unlock(&backlog->lock);
    return left;
}

int backlog_start(struct cache *cache)
{
    struct backlog *backlog = calloc(1, sizeof(*backlog));

    if (!backlog)
        return -ENOMEM;
    pthread_mutex_init(&backlog->lock, NULL);
    pthread_cond_init(&backlog->wake, NULL);
    list_init(&backlog->files);
    list_init(&backlog->building);

    int error = -pthread_create(&backlog->thread, NULL, serve_when_due, backlog);
    if (error)
        free(backlog);
    else
        cache->backlog = backlog;
    return error;
}

void backlog_stop(struct cache *cache)
{
    struct backlog *backlog = cache->backlog;

    if (!backlog)
        return;
    pthread_mutex_lock(&backlog->lock);
    backlog->stopping = true;
    pthread_mutex_unlock(&backlog->lock);
    cache_parity_backlog(cache, true);
    pthread_join(backlog->thread, NULL);
    pthread_cond_destroy(&backlog->wake);
    pthread_mutex_destroy(&backlog->lock);
    free(backlog);
    cache->backlog = NULL;
}
