/* Listing open directories. */
#include <stdlib.h>
#include <unistd.h>

#include "fs/handle.h"
#include "fs/hidden_names.h"
#include "fs/metadata.h"
#include "fs/operations.h"

struct listing {
    fuse_req_t req;
    bool plus; /* with attributes, each of which counts as a lookup */
    char *bytes;
    size_t used, capacity;
};

/* Returns false if there is no room for it. */
static bool add_entry(struct listing *listing, const struct target *directory,
                      const struct dirent *found, const char *shown)
{
    struct dentry dentry = {directory->node, directory->inode.fd, .name = found->d_name};
    struct fuse_entry_param entry = {
        .attr.st_ino = metadata_number(directory->fs, directory->inode.key.device, found->d_ino),
        .attr.st_mode = DTTOIF(found->d_type),
    };
    size_t room = listing->capacity - listing->used, length;
    char *end = listing->bytes + listing->used;

    if (!listing->plus) {
        length = fuse_add_direntry(listing->req, end, room, shown, &entry.attr, found->d_off);
    } else if ((length = fuse_add_direntry_plus(listing->req, NULL, 0, shown, NULL, 0)) <= room) {
        /* A name that cannot be looked up is still listed, with no node. */
        if (!fs_is_dots(dentry.name))
            metadata_look_up(directory->fs, &dentry, &entry);
        fuse_add_direntry_plus(listing->req, end, room, shown, &entry, found->d_off);
    }
    if (length <= room)
        listing->used += length;
    return length <= room;
}

static int fill(struct listing *listing, struct handle *handle, off_t offset)
{
    const struct target *directory = &handle->target;

    if (offset != handle->position || offset == 0) {
        seekdir(handle->stream, offset);
        handle->position = offset;
        handle->pending = NULL;
    }
    for (;; handle->pending = NULL) {
        errno = 0;
        if (!handle->pending && !(handle->pending = readdir(handle->stream)))
            return -errno;

        struct entry_name room;
        const char *shown;
        int error = hidden_names_show(directory, handle->pending->d_name, &room, &shown);
        if (error || (shown && !add_entry(listing, directory, handle->pending, shown)))
            return error;
        handle->position = handle->pending->d_off;
    }
}

static void list(fuse_req_t req, struct handle *handle, size_t capacity, off_t offset, bool plus)
{
    struct listing listing = {req, plus, malloc(capacity), 0, capacity};

    pthread_mutex_lock(&handle->lock);
    int error = listing.bytes ? fill(&listing, handle, offset) : -ENOMEM;
    pthread_mutex_unlock(&handle->lock);

    /* Lookups that were counted must reach the kernel. The next request meets the error again. */
    if (error && !listing.used)
        fuse_reply_err(req, -error);
    else
        fuse_reply_buf(req, listing.bytes, listing.used);
    free(listing.bytes);
}

void directory_read(fuse_req_t req, fuse_ino_t id, size_t capacity, off_t offset,
                    struct fuse_file_info *info)
{
    (void)id;
    list(req, handle_of(info), capacity, offset, false);
}

void directory_read_plus(fuse_req_t req, fuse_ino_t id, size_t capacity, off_t offset,
                         struct fuse_file_info *info)
{
    (void)id;
    list(req, handle_of(info), capacity, offset, true);
}

void directory_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
    int fd = dirfd(handle_of(info)->stream);

    (void)id;
    fuse_reply_err(req, -io_result(data_only ? fdatasync(fd) : fsync(fd)));
}
