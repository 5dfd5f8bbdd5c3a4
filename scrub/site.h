/*
 * Where a file's digests are kept: in a volume that this process opens, by a mount's daemon, or
 * nowhere. Only one thread finds and closes sites; any may hold and drop them.
 */
#ifndef SUMFS_SCRUB_SITE_H
#define SUMFS_SCRUB_SITE_H

#include <stdatomic.h>

#include "base/list.h"
#include "base/map.h"
#include "cache/file.h"

enum site_kind {
    SITE_VOLUME,
    SITE_MOUNT,
    SITE_BARE, /* a filesystem's files that are below no root */
};

struct site {
    struct list link;
    enum site_kind kind;
    struct inode_key key; /* of a volume's root; otherwise only the device is set */
    atomic_uint holds;
    bool failed; /* it could not be opened, and that was logged */
    bool writer;
    bool walked;   /* from its root, with nothing left out */
    unsigned algs; /* what a scan computes */

    struct volume *volume;
    struct cache *cache;

    int mount_fd;
    struct batcher_status before; /* the daemon's, when it was found */
};

struct sites {
    /* Set by the caller. */
    enum backend backend;
    unsigned algs; /* 0 for each site's default */
    struct passphrase_source passphrase;

    struct list all;
    /* Without and with room for ciphers. Both are open only if a plain volume was met first. */
    struct batcher *batchers[2];
    bool broken;                /* there is no batcher, so nothing can be done */
    uint64_t failures;          /* each was logged */
    struct batcher_status work; /* of all batchers together, once the sites are closed */
};

/* The site is to be written. */
#define SITE_WRITE 1U
/* Where there is no root, the directory becomes one. */
#define SITE_CREATE 2U
/* The user named it, so a passphrase file is an error if it turns out to be plain. */
#define SITE_NAMED 4U
/* A plain volume whose .sumfs is closed to the caller counts as no volume. */
#define SITE_OPTIONAL 8U

void sites_init(struct sites *sites);

/* Holds the site of a directory, or returns NULL after a logged failure. fd may be O_PATH. */
struct site *sites_find(struct sites *sites, int fd, unsigned flags);

/* Stores what is pending and closes everything. No file may be in use. */
void sites_close(struct sites *sites);

static inline struct site *site_hold(struct site *site)
{
    site->holds++;
    return site;
}

/* Accepts NULL. */
static inline void site_drop(struct site *site)
{
    if (site)
        site->holds--;
}

/* Whether the directory is in a live sumfs mount. */
bool site_is_mounted(int directory_fd);

/* Replaces an O_PATH directory by its parent. Returns false, and closes it, at the filesystem's
 * top. */
bool site_climb(struct inode *directory);

/* Opens a directory anew for site_climb. Returns false on failure. */
bool site_start_climb(struct inode *directory, int fd);

#endif
