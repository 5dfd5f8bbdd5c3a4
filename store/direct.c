#include "store/direct.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/util.h"

/* Others may accept O_DIRECT and use the cache all the same, as btrfs does for compressed data. */
bool direct_is_promised(int fd)
{
    struct statx stx;

    return statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &stx) == 0 &&
           (stx.stx_mask & STATX_DIOALIGN) && stx.stx_dio_offset_align &&
           stx.stx_dio_offset_align <= DIRECT_ALIGN && stx.stx_dio_mem_align <= DIRECT_ALIGN;
}

static void drop_pages(int fd)
{
    /* A write error is for the file's own descriptor to report, and that one still does. */
    sync_file_range(
        fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

int direct_open(struct direct_reader *reader, struct inode inode)
{
    *reader = (struct direct_reader){.fd = stat_overlay_open(inode, O_RDONLY | O_DIRECT)};
    reader->may_use_cache = reader->fd < 0 || !direct_is_promised(reader->fd);
    if (reader->fd == -EINVAL)
        reader->fd = stat_overlay_open(inode, O_RDONLY);
    if (reader->fd < 0)
        return reader->fd;
    if (reader->may_use_cache)
        drop_pages(reader->fd);
    return 0;
}

int direct_borrow(struct direct_reader *reader, struct inode inode)
{
    if (!direct_is_promised(inode.fd) || fcntl(inode.fd, F_SETFL, O_DIRECT) < 0)
        return direct_open(reader, inode);
    *reader = (struct direct_reader){.fd = inode.fd, .borrowed = true};
    return 0;
}

void direct_close(struct direct_reader *reader)
{
    if (reader->fd >= 0 && reader->may_use_cache)
        posix_fadvise(reader->fd, 0, 0, POSIX_FADV_DONTNEED);
    if (!reader->borrowed)
        io_close(reader->fd);
    reader->fd = -1;
}

/* A read that ends within a sector has met the end of the file, and one from there would fail. */
static ssize_t read_sectors(int fd, uint8_t *buffer, size_t length, uint64_t offset)
{
    size_t done = 0;

    while (done < length && done % DIRECT_ALIGN == 0) {
        ssize_t got = pread(fd, buffer + done, length - done, (off_t)(offset + done));

        if (got < 0 && errno != EINTR)
            return io_error();
        if (got == 0)
            break;
        done += got < 0 ? 0 : (size_t)got;
    }
    return (ssize_t)done;
}

static ssize_t read_and_copy(int fd, void *buffer, size_t length, uint64_t offset)
{
    size_t whole_bytes = round_up(length, DIRECT_ALIGN);
    uint8_t *sectors = aligned_alloc(DIRECT_ALIGN, whole_bytes);
    ssize_t got = sectors ? read_sectors(fd, sectors, whole_bytes, offset) : -ENOMEM;

    if (got > 0) {
        got = (ssize_t)min_u64((uint64_t)got, length);
        memcpy(buffer, sectors, (size_t)got);
    }
    free(sectors);
    return got;
}

ssize_t direct_read(const struct direct_reader *reader, int cached_fd, void *buffer, size_t length,
                    uint64_t offset)
{
    if (!reader) {
        ssize_t got = io_read_at(cached_fd, buffer, length, offset);

        /* A descriptor that was borrowed refuses what is not aligned. */
        return got == -EINVAL ? read_and_copy(cached_fd, buffer, length, offset) : got;
    }

    ssize_t got = ((uintptr_t)buffer | length) % DIRECT_ALIGN == 0
                      ? read_sectors(reader->fd, buffer, length, offset)
                      : read_and_copy(reader->fd, buffer, length, offset);
    return got == -EINVAL && reader->may_use_cache ? io_read_at(cached_fd, buffer, length, offset)
                                                   : got;
}
