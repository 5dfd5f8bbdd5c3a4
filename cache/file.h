/*
 * A regular file with its digests: checked reads, and writes that keep the digests true.
 * Any thread may call any of these at any time. Damage is -EIO.
 */
#ifndef SUMFS_CACHE_FILE_H
#define SUMFS_CACHE_FILE_H

#include "base/cancel.h"
#include "cache/cache.h"
#include "store/stat_overlay.h"

/* The most that one file_read or file_write takes. */
#define FILE_IO_MAX_BYTES ((size_t)1 << 20)

/* The content will be changed. Calls that change only digests do not need it. */
#define FILE_WRITE 1U
/* The caller has just made it, and fd is open for reading and writing. */
#define FILE_CREATED 2U
/* fd is open for reading, which saves opening it again. The caller must not read from it. */
#define FILE_OPENED 4U

struct file;

/*
 * Finds or loads the state of a regular file, and looks for outside changes. inode.fd may be an
 * O_PATH descriptor, and stays the caller's. No permission is checked that the owner could lift.
 * A record of an unknown version gives -EPROTONOSUPPORT, and an encrypted one on a plain volume
 * -ENOKEY; file_strerror words these. file_put takes the same flags.
 */
int file_get(struct cache *cache, struct inode inode, unsigned flags, struct file **out);
void file_put(struct file *file, unsigned flags);

/* Another reference, as from file_get without flags. */
struct file *file_hold(struct file *file);

const char *file_strerror(int error);

/* stat_overlay_stat for a regular file, with the size that it should have. It loads nothing. */
int file_stat(struct cache *cache, struct inode inode, struct stat *st);

bool file_is_loaded(struct cache *cache, struct inode_key key);

/* Call it after a link was removed. If that was the last, table and parity go on closing. */
void file_unlinked(struct cache *cache, struct inode inode);

/* Call it after a nameless file was given a name. path_fd is opened by that, or negative. */
void file_linked(struct file *file, int path_fd);

struct read_buffer {
    const uint8_t *data;

    /* The rest is the cache's. */
    uint8_t *memory;
    size_t block_length, part_bytes;
    struct part_csums *parts;
    uint64_t checked_csum; /* of the one block in memory, if its parts are to be remembered */
};

/*
 * Returns the bytes read, fewer only at the end. Whatever it returns, file_read_end must follow,
 * and is best left until the reader has its answer.
 */
ssize_t file_read(struct file *file, uint64_t offset, size_t length, struct read_buffer *buffer);
void file_read_end(struct read_buffer *buffer);

/* As an offset: the end of the file. */
#define FILE_APPEND UINT64_MAX

/* Whether its size may have been changed by another program, an accept or a repair. */
bool file_was_resized_unasked(struct file *file);

bool file_has_known_damage(struct file *file);

/*
 * Lets a writer have its answer before the data is hashed. send is called once, with what
 * file_write will return, while the file is locked: it must neither use the file nor wait for
 * anyone who does.
 */
struct write_reply {
    void (*send)(void *context, ssize_t result);
    void *context;
};

/* Returns the bytes written. reply may be NULL. */
ssize_t file_write(struct file *file, const void *data, size_t length, uint64_t offset,
                   const struct write_reply *reply);

/*
 * Appends the bytes that the source has at the same offset, by sharing its extents. Returns how
 * many, which is 0 if they have to be copied.
 */
size_t file_clone(struct file *source, struct file *file, uint64_t offset, size_t length);

int file_truncate(struct file *file, uint64_t size);

/* As fallocate, with any of KEEP_SIZE, PUNCH_HOLE and ZERO_RANGE. */
int file_allocate(struct file *file, int mode, uint64_t offset, uint64_t length);

/* SEEK_DATA and SEEK_HOLE. A hole that should hold data counts as data. */
int64_t file_seek(struct file *file, uint64_t offset, int whence);

/* As futimens. Every change of a regular file's mtime must come through here. */
int file_set_times(struct file *file, const struct timespec times[2]);

/* Call it after a chown, since table and parity are its owner's. */
void file_owner_changed(struct file *file);

/* The last write error that one user of a file has been told of. Get it when the user opens it. */
struct sync_cursor {
    uint64_t sequence;
};
struct sync_cursor file_sync_cursor(const struct file *file);

/* As fsync or fdatasync: each user gets a write error once. */
int file_sync(struct file *file, bool data_only, struct sync_cursor *cursor);

/* Frees what attribute space it can without losing a digest. Returns whether it freed any. */
bool file_make_room(struct file *file);

enum parity_state {
    PARITY_NONE,
    PARITY_STALE,
    PARITY_CURRENT,
};

/* Goes by the parity's headers. Returns an enum parity_state, or an error. */
int file_parity_state(struct file *file, const struct cancel *cancel);

/* Builds now what a mount has put off of the file's parity. */
void file_finish_parity(struct file *file, const struct cancel *cancel);

/* For strict mounts: 0, or a logged -EIO for a new or changed file. It may read the whole file. */
int file_require_protected(struct file *file, const struct cancel *cancel);

#endif
