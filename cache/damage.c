#include "cache/damage.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/known_damage.h"

struct damage_list {
    pthread_mutex_t lock;
    struct list files;
    atomic_size_t count; /* may be read without the lock */
};

struct damaged_file {
    struct list link;
    struct inode_key key;
    uint64_t offset; /* the last one logged */
    char path[];
};

struct damage_list *damage_list_new(void)
{
    struct damage_list *list = calloc(1, sizeof(*list));

    if (list) {
        pthread_mutex_init(&list->lock, NULL);
        list_init(&list->files);
    }
    return list;
}

void damage_list_free(struct damage_list *list)
{
    if (!list)
        return;
    for (struct list *link = list->files.next, *next; link != &list->files; link = next) {
        next = link->next;
        free(CONTAINER_OF(link, struct damaged_file, link));
    }
    pthread_mutex_destroy(&list->lock);
    free(list);
}

static struct damaged_file *find(struct damage_list *list, struct inode_key key)
{
    list_for_each (link, &list->files)
        if (inode_key_equal(CONTAINER_OF(link, struct damaged_file, link)->key, key))
            return CONTAINER_OF(link, struct damaged_file, link);
    return NULL;
}

bool damage_was_met(const struct file *file)
{
    struct damage_list *list = file->cache->damage;

    pthread_mutex_lock(&list->lock);
    bool met = find(list, file->content.inode.key) != NULL;
    pthread_mutex_unlock(&list->lock);
    return met;
}

/* Returns false for a repeat: the kernel asks for a bad block once for each of its pages. */
static bool remember(struct damage_list *list, struct inode_key key, const char *path,
                     uint64_t offset)
{
    size_t path_bytes = strlen(path) + 1;

    pthread_mutex_lock(&list->lock);
    struct damaged_file *damaged = find(list, key);
    bool news = !damaged || damaged->offset != offset;
    if (!damaged && list->count < CACHE_DAMAGED_MAX &&
        (damaged = malloc(sizeof(*damaged) + path_bytes))) {
        damaged->key = key;
        memcpy(damaged->path, path, path_bytes);
        list_init(&damaged->link);
        list_append(&list->files, &damaged->link);
        list->count++;
    }
    if (damaged)
        damaged->offset = offset;
    pthread_mutex_unlock(&list->lock);
    return news;
}

static void tell_observer(const struct file *file, enum cache_news news, bool record_is_right)
{
    const struct cache_observer *observer = file->cache->options.observer;
    const struct file_state *state = file->state;
    struct right_content content = {.size = state->size};

    if (record_is_right && state_is_complete(state))
        content.whole = (struct claim){state->record.whole_algs, state->record.whole};
    if (observer)
        observer->note(observer, file->content.inode.fd, &content, news);
}

/* Logs the finding, and the command that puts it right. */
static void report(const struct file *file, uint64_t offset, const char *finding,
                   const char *options)
{
    const struct cache *cache = file->cache;

    if (!cache->options.mounted)
        return;

    struct io_path path = decrypted_path(cache->volume, file->content.inode.fd);
    if (!remember(cache->damage, file->content.inode.key, path.text, offset))
        return;
    /* Damage at no known place may be a list's word against the record. */
    tell_observer(file, state_is_protected(file->state) ? NEWS_DAMAGED : NEWS_CONTRADICTED,
                  offset != DAMAGE_UNLOCATED);

    /* While the volume is mounted, commands take paths in the mount. */
    size_t root_length = strlen(cache->volume->path);
    bool inside =
        cache->options.mount_point && strncmp(path.text, cache->volume->path, root_length) == 0;
    char *shown = text_format("%s%s", inside ? cache->options.mount_point : "",
                              path.text + (inside && root_length > 1 ? root_length : 0));
    char *word = shown ? text_shell_word(shown) : NULL;
    log_error("%s: %s; to repair it, run: sumfs repair %s%s", file_path(file).text, finding,
              word ? word : "FILE", options);
    free(word);
    free(shown);
}

void damage_report(const struct file *file, uint64_t offset)
{
    char finding[64] = "differs from an earlier digest of it";

    if (offset != DAMAGE_UNLOCATED)
        snprintf(finding, sizeof(finding), "damaged at offset %" PRIu64, offset);
    report(file, offset, finding, " --from COPY");
}

void damage_report_unwritten(const struct file *file, uint64_t offset, int error)
{
    char finding[192];

    snprintf(finding, sizeof(finding),
             "damaged at offset %" PRIu64 "; parity gives the right bytes, but they cannot be "
             "written back: %s",
             offset, strerror(-error));
    report(file, offset, finding, "");
}

void damage_note_healed(const struct file *file)
{
    tell_observer(
        file, known_damage_get(file, &(struct ranges){0}) ? NEWS_PARTLY_HEALED : NEWS_HEALED, true);
}

void damage_forget_range(const struct file *file, struct range range)
{
    known_damage_remove(file, range);
    if (!known_damage_get(file, &(struct ranges){0}))
        damage_forget(file);
}

void damage_forget(const struct file *file)
{
    struct damage_list *list = file->cache->damage;

    known_damage_remove(file, EVERYTHING);
    if (!list->count)
        return;
    pthread_mutex_lock(&list->lock);
    struct damaged_file *damaged = find(list, file->content.inode.key);
    if (damaged) {
        list_remove(&damaged->link);
        list->count--;
    }
    pthread_mutex_unlock(&list->lock);
    free(damaged);
}

size_t cache_damaged(struct cache *cache, size_t index, char *path, size_t capacity)
{
    struct damage_list *list = cache->damage;
    size_t count = 0;

    pthread_mutex_lock(&list->lock);
    list_for_each (link, &list->files)
        if (count++ == index && capacity)
            snprintf(path, capacity, "%s", CONTAINER_OF(link, struct damaged_file, link)->path);
    pthread_mutex_unlock(&list->lock);
    return count;
}
