/* A file's bytes as the mount shows them, whether they are stored plain or encrypted. */
#ifndef SUMFS_STORE_CONTENT_H
#define SUMFS_STORE_CONTENT_H

#include <sys/types.h>

#include "base/ranges.h"
#include "store/crypto/keys.h"
#include "store/direct.h"
#include "store/stat_overlay.h"

struct content;
struct page_engine;

/* Comes between a reader and the stored bytes, to compute parity from them or to rebuild them. */
struct read_filter {
    /* As content_read_stored, which it must not call. offset is a multiple of 4096. */
    ssize_t (*read)(struct read_filter *filter, const struct content *content, uint8_t *buffer,
                    size_t length, uint64_t offset);
};

struct content {
    struct inode inode;
    struct file_keys keys;
    struct page_engine *engine;         /* NULL: the CPU encrypts */
    const struct direct_reader *direct; /* NULL: reads go through the page cache */
    struct read_filter *filter;         /* may be NULL */
};

/* The same content, read from the disk unless direct is NULL, and decrypted by the CPU. */
static inline struct content content_on_cpu(const struct content *content,
                                            const struct direct_reader *direct)
{
    return (struct content){content->inode, content->keys, NULL, direct, NULL};
}

struct content_change {
    uint64_t offset, length;
    uint64_t size; /* of the file before the change */
    /*
     * The block table guards the neighbouring bytes, so a damaged cipher page at either end may be
     * replaced with its other bytes zeroed: they stay damaged. Otherwise that gives -EBADMSG.
     */
    bool guarded;
    uint64_t done; /* out: the leading bytes that were changed, also on failure */
};

/* Reads within the size. Returns fewer bytes if the file is too short, -EBADMSG for bad pages. */
ssize_t content_read(const struct content *content, void *buffer, size_t length, uint64_t offset);

/* Reads the backing file's own bytes, as io_read_at does. */
static inline ssize_t content_read_stored(const struct content *content, void *buffer,
                                          size_t length, uint64_t offset)
{
    if (content->filter)
        return content->filter->read(content->filter, content, buffer, length, offset);
    return direct_read(content->direct, content->inode.fd, buffer, length, offset);
}

int content_write(const struct content *content, struct content_change *change, const void *data);

/* Zeros a range within the size. mode is FALLOC_FL_PUNCH_HOLE or FALLOC_FL_ZERO_RANGE. */
int content_zero(const struct content *content, struct content_change *change, int mode);

/* Runs fallocate on the space that holds a range, keeping the size. */
int content_allocate(const struct content *content, struct range range, int mode);

int content_resize(const struct content *content, uint64_t size, uint64_t new_size);

/* The size that the backing file has by itself, whatever a record says. */
uint64_t content_size(const struct content *content, const struct stat *st);

/* The size of the backing file that holds this many bytes. */
uint64_t content_stored_size(const struct content *content, uint64_t size);

/* SEEK_DATA or SEEK_HOLE. The result may lie past the size; UINT64_MAX means that none follows. */
uint64_t content_seek(const struct content *content, uint64_t offset, int whence);

#endif
