#include "fs/mount_catalog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "catalog/database.h"
#include "catalog/writer.h"
#include "control/catalog_access.h"
#include "store/unlinked_dir.h"

/* For threads that reads and writes also need. */
#define BRIEF_WAIT_NS (100 * MILLISECOND_NS)

struct mount_catalog {
    struct cache_observer observer;
    struct catalog_location location;
    struct catalog_writer *writer; /* NULL in a read-only mount */

    /* Shared while a name changes, exclusive for a directory's. Taken before rename_lock. */
    pthread_rwlock_t names_lock;

    pthread_mutex_t reader_lock;
    struct catalog reader; /* stays open, since many files in a row may lack a record */
};

static void note(const struct cache_observer *observer, int fd, const struct right_content *content,
                 enum cache_news news)
{
    struct mount_catalog *catalog = CONTAINER_OF(observer, struct mount_catalog, observer);
    struct timespec deadline = clock_wall_deadline(BRIEF_WAIT_NS);
    struct change change = {.kind = CHANGE_CHECKED, .actor = {"mount", geteuid()}};
    bool damaged = news == NEWS_DAMAGED || news == NEWS_CONTRADICTED;
    struct stat st;

    if (!catalog->writer || unlinked_dir_holds(fd))
        return;

    /* So that the finding and a rename of its file are posted in their true order. */
    bool locked = pthread_rwlock_timedwrlock(&catalog->names_lock, &deadline) == 0;
    char *path = catalog_path_of(&catalog->location, fd, NULL);
    /* The path of a descriptor may be a name that has been removed. */
    if (path && fstatat(catalog->location.volume->root_fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0) {
        change.path = path;
        change.began_ns = clock_wall_ns();
        change.stat =
            (struct file_stat){.size = content->size, .mtime_ns = (int64_t)clock_ns(st.st_mtim)};
        change.finding.status = damaged ? STATUS_CORRUPT : STATUS_OK;
        change.finding.remedy = damaged ? REMEDY_NONE : REMEDY_HEALED;
        change.finding.by_record = news == NEWS_DAMAGED;
        change.finding.depth = news == NEWS_HEALED ? DEPTH_CONTENT : DEPTH_RECORD;
        change.finding.algs = content->whole.algs;
        change.finding.digests = content->whole.digests;
        catalog_writer_post(catalog->writer, &change);
    }
    if (locked)
        pthread_rwlock_unlock(&catalog->names_lock);
    free(path);
}

static int recall(const struct cache_observer *observer, int fd, bool patient,
                  struct witness *witness)
{
    struct mount_catalog *catalog = CONTAINER_OF(observer, struct mount_catalog, observer);
    uint64_t limit_ns = patient ? CATALOG_BUSY_LIMIT_NS : BRIEF_WAIT_NS;
    struct timespec deadline = clock_wall_deadline(limit_ns);
    struct catalog_row row;

    /* The file's row may still be under the name that it had a moment ago. */
    if ((catalog->writer && catalog_writer_flush(catalog->writer, limit_ns) == -EBUSY) ||
        pthread_mutex_timedlock(&catalog->reader_lock, &deadline))
        return -EBUSY;

    char *path = catalog_path_of(&catalog->location, fd, NULL);
    catalog_reuse(&catalog->reader, &catalog->location, limit_ns);
    if (path && row_load(&catalog->reader, path, &row))
        *witness = row_witness(&row, &catalog->location);

    int error = catalog->reader.error == -EBUSY ? -EBUSY : 0;
    pthread_mutex_unlock(&catalog->reader_lock);
    free(path);
    return error;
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

    struct writer_options options = {.location = &catalog->location, .for_daemon = true};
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
        if ((error = catalog_writer_flush(catalog->writer, CATALOG_BUSY_LIMIT_NS)))
            return error;
    }

    char *path = catalog_path_of(&catalog->location, fd, NULL);
    const struct volume *volume = catalog->location.volume;
    struct catalog_secrets secrets = {catalog->location.keys.secret, volume->name_keys.secret};
    error = path ? wire_answer_catalog(wire, volume->root_fd, path, &secrets) : -ENAMETOOLONG;
    free(path);
    return error;
}
