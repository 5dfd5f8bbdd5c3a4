#include "fs/mount_catalog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "catalog/database.h"
#include "catalog/writer.h"
#include "control/catalog_access.h"

struct mount_catalog {
    struct cache_observer observer;
    struct catalog_location location;
    struct catalog_writer *writer; /* NULL in a read-only mount */

    /* Shared while a name changes, and exclusive if it is a directory's. Taken before rename_lock.
     */
    pthread_rwlock_t names_lock;

    pthread_mutex_t reader_lock;
    struct catalog reader; /* stays open, since many files in a row may lack a record */
};

static bool exists(void *context, const char *path)
{
    const struct mount_catalog *catalog = context;

    return faccessat(catalog->location.volume->root_fd, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void note(const struct cache_observer *observer, int fd, uint64_t size, enum cache_news news)
{
    const struct mount_catalog *catalog = CONTAINER_OF(observer, struct mount_catalog, observer);
    char *path = catalog->writer ? catalog_path_of(&catalog->location, fd, NULL) : NULL;
    struct change change = {.kind = CHANGE_CHECKED, .path = path, .actor = {"mount", geteuid()}};
    struct stat st;

    if (path && fstat(fd, &st) == 0) {
        change.stat = (struct file_stat){.size = size, .mtime_ns = (int64_t)clock_ns(st.st_mtim)};
        change.finding.status = news == NEWS_DAMAGED ? STATUS_CORRUPT : STATUS_OK;
        change.finding.remedy = news == NEWS_DAMAGED ? REMEDY_NONE : REMEDY_HEALED;
        change.finding.depth = news == NEWS_HEALED ? DEPTH_CONTENT : DEPTH_RECORD;
        catalog_writer_post(catalog->writer, &change);
    }
    free(path);
}

static void recall(const struct cache_observer *observer, int fd, struct witness *witness)
{
    struct mount_catalog *catalog = CONTAINER_OF(observer, struct mount_catalog, observer);
    char *path = catalog_path_of(&catalog->location, fd, NULL);
    struct catalog_row row;

    pthread_mutex_lock(&catalog->reader_lock);
    if (!catalog_is_current(&catalog->reader)) {
        catalog_close(&catalog->reader);
        catalog_open(&catalog->reader, &catalog->location, CATALOG_USE);
    }
    if (path && row_load(&catalog->reader, path, &row))
        *witness = row_witness(&row, &catalog->location);
    pthread_mutex_unlock(&catalog->reader_lock);
    free(path);
}

int mount_catalog_open(struct mount_catalog **out, const struct volume *volume)
{
    struct mount_catalog *catalog = calloc(1, sizeof(*catalog));
    pthread_rwlockattr_t fair;

    if (!catalog) {
        log_errno(-ENOMEM, "cannot mount %s", volume->path);
        return -ENOMEM;
    }
    catalog->observer = (struct cache_observer){note, recall};
    pthread_rwlockattr_init(&fair);
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&catalog->names_lock, &fair);
    pthread_mutex_init(&catalog->reader_lock, NULL);

    struct writer_options options = {
        .location = &catalog->location, .for_daemon = true, .probe = {exists, catalog}};
    int error = catalog_locate(&catalog->location, volume);
    if (!error && volume_is_writable(volume))
        error = catalog_writer_start(&catalog->writer, &options);
    if (error) {
        log_errno(error, "cannot mount %s", volume->path);
        mount_catalog_close(catalog);
        return error;
    }
    *out = catalog;
    return 0;
}

void mount_catalog_close(struct mount_catalog *catalog)
{
    if (!catalog)
        return;
    catalog_writer_stop(catalog->writer);
    catalog_close(&catalog->reader);
    catalog_location_clear(&catalog->location);
    pthread_mutex_destroy(&catalog->reader_lock);
    pthread_rwlock_destroy(&catalog->names_lock);
    free(catalog);
}

const struct cache_observer *mount_catalog_observer(const struct mount_catalog *catalog)
{
    return &catalog->observer;
}

void mount_catalog_begin(struct mount_catalog *catalog, struct name_change *change)
{
    (change->moves_directory ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&catalog->names_lock);
    change->began_ns = clock_wall_ns();
}

static char *path_of(const struct mount_catalog *catalog, const struct dentry *dentry)
{
    return dentry ? catalog_path_of(&catalog->location, dentry->parent_fd, dentry->name) : NULL;
}

void mount_catalog_end(struct mount_catalog *catalog, const struct name_change *change, bool done)
{
    char *old = done ? path_of(catalog, change->old) : NULL;
    char *now = done ? path_of(catalog, change->now) : NULL;

    if (catalog->writer && old && (now || !change->now))
        catalog_writer_post(catalog->writer, &(struct change){.kind = change->kind,
                                                              .path = now ? now : old,
                                                              .old_path = now ? old : NULL,
                                                              .actor = {"mount", change->uid},
                                                              .began_ns = change->began_ns});
    pthread_rwlock_unlock(&catalog->names_lock);
    free(old);
    free(now);
}

int mount_catalog_answer(struct mount_catalog *catalog, int fd, struct wire_catalog *wire)
{
    bool flush;
    int error = wire_decode_catalog_query(wire, &flush);

    if (error)
        return error;
    if (flush && catalog->writer) {
        /* A name that the caller has seen go may not have been reported yet. */
        pthread_rwlock_wrlock(&catalog->names_lock);
        pthread_rwlock_unlock(&catalog->names_lock);
        /* The caller meets any other failure itself. */
        if (catalog_writer_flush(catalog->writer) == -EBUSY)
            return -EBUSY;
    }

    char *path = catalog_path_of(&catalog->location, fd, NULL);
    error = path ? wire_answer_catalog(wire, catalog->location.volume->root_fd, path,
                                       catalog->location.keys.secret)
                 : -ENAMETOOLONG;
    free(path);
    return error;
}
