/*
 * Reading a backing file from the disk. The page cache may hold a good copy of a bad sector, and
 * one reading of every file should not push out of it what people are using.
 */
#ifndef SUMFS_STORE_DIRECT_H
#define SUMFS_STORE_DIRECT_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "store/stat_overlay.h"

/* Offsets must be multiples of this. If the buffer and the length are too, nothing is copied. */
#define DIRECT_ALIGN 4096

struct direct_reader {
    int fd;
    bool borrowed;      /* fd is the inode's own */
    bool may_use_cache; /* so the file's clean pages are dropped, before and after */
};

/* The second accepts one whose fd is negative. */
int direct_open(struct direct_reader *reader, struct inode inode);
void direct_close(struct direct_reader *reader);

/*
 * As direct_open, but it may save the opening, which counts for a small file, and make
 * inode.fd itself direct for good. From then on that must be read only through direct_read.
 */
int direct_borrow(struct direct_reader *reader, struct inode inode);

/* As io_read_at. It uses cached_fd where O_DIRECT is refused, or reader is NULL. Any thread. */
ssize_t direct_read(const struct direct_reader *reader, int cached_fd, void *buffer, size_t length,
                    uint64_t offset);

/* If not, direct_open writes out and drops all of the file's cached pages. */
bool direct_is_promised(int fd);

#endif
