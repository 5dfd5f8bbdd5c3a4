/* The files of one volume that are in use, and the group commit that stores their digests. */
#ifndef SUMFS_CACHE_CACHE_H
#define SUMFS_CACHE_CACHE_H

#include "batch/batcher.h"
#include "store/claims.h"
#include "store/volume.h"

/* Closed files keep at most this fraction of RLIMIT_NOFILE open. */
#define CACHE_DESCRIPTOR_SHARE 4

enum cache_news {
    NEWS_DAMAGED,
    NEWS_CONTRADICTED, /* damaged, by the word of something else than its record */
    NEWS_PARTLY_HEALED,
    NEWS_HEALED, /* no damage is known any more */
};

/* What a file should hold, as far as its record tells. */
struct right_content {
    uint64_t size;
    struct claim whole;
};

/* A mount's link to its catalogue. fd is a backing file. */
struct cache_observer {
    /* Is called with the file locked, and may wait only a moment. */
    void (*note)(const struct cache_observer *observer, int fd, const struct right_content *content,
                 enum cache_news news);
    /* Sets the witness if there is one, or returns -EBUSY if it cannot tell. No lock is held. */
    int (*recall)(const struct cache_observer *observer, int fd, bool patient,
                  struct witness *witness);
};

struct cache_options {
    unsigned algs;           /* computed unasked; within DIGEST_STRONG */
    unsigned block_shift;    /* for files that get digests from now on */
    bool mounted;            /* keep closed files for a while, and log the damage that is met */
    bool strict;             /* asking for a digest gives a new file no record */
    bool keeps_atime;        /* reading leaves it alone, where the process may ask for that */
    const char *mount_point; /* for the commands that the log suggests */
    const struct cache_observer *observer; /* may be NULL */
};

struct cache;

/*
 * The volume and the batcher outlive the cache. A VOLUME_READ volume is never written. With a NULL
 * one, files are read with whatever their own records say, and have no table files.
 */
int cache_open(struct cache **out, struct volume *volume, struct batcher *batcher,
               const struct cache_options *options);

/* Takes the parity setting, which begins as the volume's. It holds for files from now on. */
void cache_set_parity(struct cache *cache, const struct config *config);

/* The parity that a mount has yet to build. With hasten, it puts off none of that any longer. */
struct parity_backlog {
    uint64_t files, bytes;
};
struct parity_backlog cache_parity_backlog(struct cache *cache, bool hasten);

/* Stores the digests of everything written so far. Failures are logged; the first is returned. */
int cache_sync(struct cache *cache);

/* How many files could not take their digests, and have been given up. */
uint64_t cache_lost_files(struct cache *cache);

/* Finishes parity, syncs, and frees the cache and any file that is still held. Accepts NULL. */
int cache_close(struct cache *cache);

#define CACHE_DAMAGED_MAX 1000

/*
 * Copies the backing path of the index-th damaged file met, and returns how many there are. A file
 * leaves the list when it is found whole, emptied or deleted.
 */
size_t cache_damaged(struct cache *cache, size_t index, char *path, size_t capacity);

#endif
