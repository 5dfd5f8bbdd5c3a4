#include "scrub/site.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "scrub/control.h"
#include "store/entry.h"

/* Beyond this many, sites that are not in use are closed. */
#define KEPT_SITES 8

/* A cache needs a volume. For files below no root, that is a directory that is sure to be none. */
#define NO_VOLUME "/proc"

/* Hides the passphrase file from volume_open, which would refuse a plain volume for it. */
struct lenient_source {
    struct passphrase_source source;
    const struct passphrase_source *real;
};

static bool open_directory(struct inode *directory, int at_fd, const char *name)
{
    struct stat st;

    directory->fd = openat(at_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory->fd < 0 || fstat(directory->fd, &st) < 0) {
        io_close(directory->fd);
        return false;
    }
    directory->key = inode_key_of(&st);
    return true;
}

bool site_start_climb(struct inode *directory, int fd)
{
    return open_directory(directory, fd, ".");
}

bool site_climb(struct inode *directory)
{
    struct inode child = *directory;
    bool opened = open_directory(directory, child.fd, "..");

    close(child.fd);
    if (!opened)
        return false;
    if (directory->key.device == child.key.device && directory->key.number != child.key.number)
        return true;
    close(directory->fd);
    return false;
}

void sites_init(struct sites *sites)
{
    list_init(&sites->all);
    sites->work.backend = sites->backend == BACKEND_AUTO ? BACKEND_CPU : sites->backend;
}

static void add_work(struct sites *sites, const struct batcher_status *now,
                     const struct batcher_status *before)
{
    sites->work.gpu_bytes += now->gpu_bytes - before->gpu_bytes;
    sites->work.cpu_bytes += now->cpu_bytes - before->cpu_bytes;
    if (now->gpu_bytes + now->cpu_bytes > before->gpu_bytes + before->cpu_bytes)
        sites->work.backend = now->backend;
}

static void close_site(struct sites *sites, struct site *site)
{
    struct control_status status;
    int error = cache_close(site->cache);

    volume_close(site->volume, !error);
    if (site->kind == SITE_MOUNT && !site->failed) {
        if (site->writer && (error = io_result(ioctl(site->mount_fd, CONTROL_SYNC))) < 0)
            log_errno(error, "%s could not store its digests", io_path(site->mount_fd).text);
        if (ioctl(site->mount_fd, CONTROL_STATUS, &status) == 0)
            add_work(sites, &status.batcher, &site->before);
    }
    sites->failures += error < 0;
    io_close(site->mount_fd);
    list_remove(&site->link);
    free(site);
}

static void close_idle_sites(struct sites *sites)
{
    size_t idle = 0;

    for (struct list *link = sites->all.prev, *earlier; link != &sites->all; link = earlier) {
        struct site *site = CONTAINER_OF(link, struct site, link);

        earlier = link->prev;
        if (!site->holds && !site->walked && ++idle > KEPT_SITES)
            close_site(sites, site);
    }
}

static int need_batcher(struct sites *sites, bool ciphers, struct batcher **out)
{
    struct batcher **batcher = &sites->batchers[ciphers || sites->batchers[true]];
    struct batcher_options options = {
        .backend = sites->backend, .ciphers = ciphers, .deferred = true};
    int error = *batcher ? 0 : batcher_open(batcher, &options);

    sites->broken = error < 0;
    *out = *batcher;
    return error;
}

static int read_real_source(const struct passphrase_source *source, const char *volume,
                            struct passphrase *out)
{
    const struct passphrase_source *real = ((const struct lenient_source *)source)->real;

    return real->read(real, volume, out);
}

static int open_volume(const struct sites *sites, struct site *site, int fd, unsigned flags)
{
    const struct passphrase_source *real = &sites->passphrase;
    struct lenient_source lenient = {{.read = real->read ? read_real_source : NULL}, real};
    enum volume_use use = site->writer ? VOLUME_COMMAND : VOLUME_READ;

    if ((flags & SITE_NAMED) && real->file)
        return volume_open_at(&site->volume, fd, use, real);
    if (site->kind == SITE_BARE)
        return volume_open(&site->volume, NO_VOLUME, use, &lenient.source);
    return volume_open_at(&site->volume, fd, use, &lenient.source);
}

static int open_local(struct sites *sites, struct site *site, int fd, unsigned flags)
{
    struct cache_options options = {.algs = site->algs, .block_shift = BLOCK_DEFAULT_SHIFT};
    struct batcher *batcher;
    /* A back end that cannot start must not leave a new root behind. */
    int error = flags & SITE_CREATE ? need_batcher(sites, false, &batcher) : 0;

    if (!error)
        error = open_volume(sites, site, fd, flags);
    if (!error)
        error = need_batcher(sites, site->volume->key != NULL, &batcher);
    if (error)
        return error;
    error = cache_open(&site->cache, site->volume, batcher, &options);
    if (!error && (flags & SITE_CREATE))
        log_notice("made %s the root of a new volume", site->volume->path);
    return error;
}

static int open_mount(struct sites *sites, struct site *site, const struct control_status *status)
{
    site->before = status->batcher;
    if (!sites->algs)
        site->algs = status->algs;
    if (site->writer && status->read_only) {
        log_error("%s is mounted read-only", io_path(site->mount_fd).text);
        return -EROFS;
    }
    return 0;
}

static struct site *known_site(struct sites *sites, enum site_kind kind, struct inode_key key)
{
    list_for_each (link, &sites->all) {
        struct site *site = CONTAINER_OF(link, struct site, link);

        if (site->kind == kind && inode_key_equal(site->key, key))
            return site;
    }
    return NULL;
}

static struct site *new_site(struct sites *sites, enum site_kind kind, struct inode_key key,
                             unsigned flags)
{
    struct site *site = malloc(sizeof(*site));

    if (!site) {
        log_errno(-ENOMEM, "cannot open a volume");
        sites->failures++;
        return NULL;
    }
    *site = (struct site){.kind = kind,
                          .key = key,
                          .writer = kind != SITE_BARE && (flags & SITE_WRITE),
                          .algs = sites->algs ? sites->algs : DIGEST_BIT(DIGEST_SHA1),
                          .mount_fd = -1};
    close_idle_sites(sites);
    list_init(&site->link);
    list_append(&sites->all, &site->link);
    return site;
}

static struct site *local_site(struct sites *sites, enum site_kind kind, struct inode directory,
                               unsigned flags)
{
    struct inode_key key = {directory.key.device, kind == SITE_BARE ? 0 : directory.key.number};
    struct site *site = known_site(sites, kind, key);

    if (!site && (site = new_site(sites, kind, key, flags))) {
        site->failed = open_local(sites, site, directory.fd, flags) < 0;
        sites->failures += site->failed;
    }
    return site;
}

/* Returns a descriptor on which the directory's daemon answers, or -1 outside a sumfs mount. */
static int reach_daemon(int directory_fd, struct control_status *status)
{
    struct statfs filesystem;
    struct inode above;
    int fd = -1;

    if (fstatfs(directory_fd, &filesystem) < 0 || filesystem.f_type != FUSE_SUPER_MAGIC)
        return -1;
    /* Any directory that may be read will do. */
    for (bool more = site_start_climb(&above, directory_fd); more; more = site_climb(&above))
        if (fd < 0)
            fd = openat(above.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && ioctl(fd, CONTROL_STATUS, status) == 0)
        return fd;
    io_close(fd);
    return -1;
}

bool site_is_mounted(int directory_fd)
{
    struct control_status status;
    int fd = reach_daemon(directory_fd, &status);

    io_close(fd);
    return fd >= 0;
}

/* Returns NULL if the directory is in no sumfs mount. */
static struct site *mount_site(struct sites *sites, struct inode directory, unsigned flags)
{
    struct inode_key key = {.device = directory.key.device};
    struct site *site = known_site(sites, SITE_MOUNT, key);
    struct control_status status;
    int fd = site ? -1 : reach_daemon(directory.fd, &status);

    if (fd < 0 || !(site = new_site(sites, SITE_MOUNT, key, flags))) {
        io_close(fd);
        return site;
    }
    site->mount_fd = fd;
    site->failed = open_mount(sites, site, &status) < 0;
    sites->failures += site->failed;
    return site;
}

static bool counts_as_root(int fd, unsigned flags)
{
    if (!volume_is_root(fd))
        return false;
    return !(flags & SITE_OPTIONAL) || faccessat(fd, VOLUME_META, R_OK | X_OK, AT_EACCESS) == 0 ||
           getxattr(io_link(fd).path, VOLUME_ENCRYPTED_ATTRIBUTE, NULL, 0) >= 0;
}

static struct site *unmounted_site(struct sites *sites, struct inode directory, unsigned flags)
{
    struct inode above;

    for (bool more = site_start_climb(&above, directory.fd); more; more = site_climb(&above))
        if (known_site(sites, SITE_VOLUME, above.key) || counts_as_root(above.fd, flags)) {
            struct site *site = local_site(sites, SITE_VOLUME, above, flags & ~SITE_CREATE);

            close(above.fd);
            return site;
        }
    return local_site(sites, flags & SITE_CREATE ? SITE_VOLUME : SITE_BARE, directory, flags);
}

struct site *sites_find(struct sites *sites, int fd, unsigned flags)
{
    struct stat st;

    if (sites->broken)
        return NULL;
    if (fstat(fd, &st) < 0) {
        log_errno(io_error(), "%s", io_path(fd).text);
        sites->failures++;
        return NULL;
    }

    struct inode directory = {fd, inode_key_of(&st)};
    struct site *site = mount_site(sites, directory, flags);
    if (!site)
        site = unmounted_site(sites, directory, flags);
    return site && !site->failed ? site_hold(site) : NULL;
}

void sites_close(struct sites *sites)
{
    struct batcher_status status;

    for (struct list *link = sites->all.next, *next; link != &sites->all; link = next) {
        next = link->next;
        close_site(sites, CONTAINER_OF(link, struct site, link));
    }
    for (size_t i = 0; i < ARRAY_LENGTH(sites->batchers); i++)
        if (sites->batchers[i]) {
            batcher_status(sites->batchers[i], &status);
            add_work(sites, &status, &(struct batcher_status){0});
            batcher_close(sites->batchers[i]);
        }
}
