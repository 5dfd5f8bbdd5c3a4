#include "scrub/copy.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/log.h"
#include "store/crypto/pages.h"
#include "store/hidden/entry_names.h"

#define NOT_REGULAR (-EMEDIUMTYPE)

/* A backup may be damaged too, so this many pages get the chance to show whose they are. */
#define TRIED_PAGES 1024

int repair_source_open(struct repair_source *source, const char *path)
{
    struct stat st;

    *source = (struct repair_source){.path = path, .fd = open(path, O_PATH | O_CLOEXEC)};
    if (source->fd < 0 || fstat(source->fd, &st) < 0) {
        int error = io_error();

        log_errno(error, "%s", path);
        return error;
    }
    source->is_tree = S_ISDIR(st.st_mode);
    return 0;
}

/* In a backup of a volume with hidden names, they are encrypted too. volume may be NULL. */
static int open_child(const struct volume *volume, int parent_fd, const char *name)
{
    int result = io_result(openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct hidden_directory directory;
    struct entry_name stored;

    if (result != -ENOENT || !volume)
        return result;
    if ((result = hidden_directory_load(&directory, volume, parent_fd)) ||
        (result = entry_name_find(&directory, name, &stored)))
        return result;
    return open_child(NULL, parent_fd, stored.text);
}

/* Through no symlink: whoever owns the copy must not steer root's reading out of it. */
int repair_source_find(const struct repair_source *source, const struct scrub_target *target,
                       const char *path)
{
    char *names = strdup(source->is_tree ? path : ""), *rest = names;
    int fd = names ? io_result(fcntl(source->fd, F_DUPFD_CLOEXEC, 0)) : -ENOMEM;

    for (const char *name; fd >= 0 && (name = strtok_r(rest, "/", &rest));) {
        int parent_fd = fd;

        fd = open_child(scrub_target_names(target), parent_fd, name);
        io_close(parent_fd);
    }
    free(names);
    return fd;
}

int copy_file_open(struct copy_file *copy, const struct repair_source *source,
                   const struct scrub_target *target, const char *path)
{
    int found_fd = repair_source_find(source, target, path);

    *copy = (struct copy_file){.fd = found_fd};
    if (found_fd < 0)
        return found_fd;
    if (fstat(found_fd, &copy->st) < 0 || !S_ISREG(copy->st.st_mode))
        copy->fd = NOT_REGULAR;
    else
        copy->fd = io_result(open(io_link(found_fd).path, O_RDONLY | O_CLOEXEC));
    copy->size = (uint64_t)copy->st.st_size;
    io_close(found_fd);
    return copy->fd < 0 ? copy->fd : 0;
}

const char *copy_strerror(int error)
{
    return error == NOT_REGULAR ? "not a regular file" : file_strerror(error);
}

/* Returns 1 for a hole, 0, or a negative errno. */
static int read_page(int fd, const struct scrub_target *target, uint64_t index, uint8_t *payload)
{
    uint8_t page[CIPHER_PAGE_BYTES];
    ssize_t got = io_read_at(fd, page, sizeof(page), index * CIPHER_PAGE_BYTES);

    if (got != CIPHER_PAGE_BYTES)
        return got < 0 ? (int)got : -EBADMSG;
    if (!pages_has_head(page)) {
        memset(payload, 0, CIPHER_PAYLOAD_BYTES);
        return io_is_zero(page, sizeof(page)) ? 1 : -EBADMSG;
    }
    if (target->kind == TARGET_MOUNT)
        return control_decrypt(target->mount_fd, index, page, payload);
    return volume_key(target->volume) ? pages_open(target->volume->key, index, page, payload)
                                      : -ENOKEY;
}

bool copy_file_decrypt(struct copy_file *copy, const struct scrub_target *target)
{
    uint64_t stored_size = (uint64_t)copy->st.st_size, at = 0;
    uint8_t payload[CIPHER_PAYLOAD_BYTES];

    for (int tries = 0; tries < TRIED_PAGES && (at = io_next_data(copy->fd, at)) < stored_size;
         at = round_down(at, CIPHER_PAGE_BYTES) + CIPHER_PAGE_BYTES) {
        int result = read_page(copy->fd, target, at / CIPHER_PAGE_BYTES, payload);

        if (!result) {
            copy->key = target;
            copy->size = pages_size(copy->fd, stored_size);
            return true;
        }
        tries += result < 0;
    }
    return false;
}

ssize_t copy_file_read(const struct copy_file *copy, uint8_t *buffer, size_t length,
                       uint64_t offset)
{
    uint8_t payload[CIPHER_PAYLOAD_BYTES];

    if (!copy->key)
        return io_read_at(copy->fd, buffer, length, offset);
    length = offset < copy->size ? min_u64(length, copy->size - offset) : 0;
    for (size_t done = 0, piece; done < length; done += piece) {
        size_t within = (offset + done) % CIPHER_PAYLOAD_BYTES;
        int result =
            read_page(copy->fd, copy->key, (offset + done) / CIPHER_PAYLOAD_BYTES, payload);

        if (result < 0)
            return result;
        piece = min_u64(length - done, CIPHER_PAYLOAD_BYTES - within);
        memcpy(buffer + done, payload + within, piece);
    }
    return (ssize_t)length;
}
