#include "scrub/subject.h"

#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/util.h"
#include "scrub/control.h"
#include "scrub/interrupt.h"

/* The device alone does not tell: overlayfs gives files another one than their directories. */
static bool is_mount_point(const struct subject *subject)
{
    struct statx stx;

    return subject->st.st_dev != subject->site->key.device &&
           statx(subject->inode.fd, "", AT_EMPTY_PATH, 0, &stx) == 0 &&
           (stx.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int subject_find(struct subject *subject, struct site *site, int directory_fd, const char *name)
{
    *subject = (struct subject){.site = site, .control_fd = -1};
    subject->inode.fd = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (subject->inode.fd < 0 || fstat(subject->inode.fd, &subject->st) < 0)
        return io_error();
    subject->inode.key = inode_key_of(&subject->st);
    if (!S_ISREG(subject->st.st_mode))
        return -ENOENT;
    return is_mount_point(subject) ? -EXDEV : 0;
}

bool subject_is_ours(const struct subject *subject)
{
    uid_t uid = geteuid();

    return uid == 0 || uid == subject->st.st_uid;
}

int subject_attach(struct subject *subject)
{
    if (subject->site->kind == SITE_MOUNT) {
        /* The name is the link in /proc, which has to be followed. */
        subject->control_fd =
            open(io_link(subject->inode.fd).path, CONTROL_OPEN_FLAGS & ~O_NOFOLLOW);
        return subject->control_fd < 0 ? io_error() : 0;
    }
    if (!subject_is_ours(subject) &&
        faccessat(AT_FDCWD, io_link(subject->inode.fd).path, R_OK, AT_EACCESS) < 0)
        return io_error();
    return file_get(subject->site->cache, subject->inode, 0, &subject->file);
}

void subject_close(struct subject *subject)
{
    if (subject->file)
        file_put(subject->file, 0);
    io_close(subject->control_fd);
    io_close(subject->inode.fd);
}

uint64_t subject_size(const struct subject *subject)
{
    struct stat st;

    if (subject->file && subject->site->volume->key &&
        file_stat(subject->site->cache, subject->inode, &st) == 0)
        return (uint64_t)st.st_size;
    return (uint64_t)subject->st.st_size;
}

int subject_pass(struct subject *subject, const struct pass_request *request,
                 struct pass_result *result)
{
    if (subject->file)
        return pass_run(subject->file, request, &interrupt_cancel, result);

    struct control_pass call = {.request = *request};
    int error = interrupt_ioctl(subject->control_fd, CONTROL_PASS, &call);

    *result = call.result;
    /* Whatever answers in a FUSE mount is another program, perhaps another version. */
    if (!error && ((unsigned)result->status >= STATUSES || result->damage.count > RANGES_MAX))
        return -EPROTO;
    return error;
}

int subject_mend_begin(struct subject *subject)
{
    struct file *writable;

    if (!subject_is_ours(subject))
        return -EPERM;
    if (!subject->file)
        return interrupt_ioctl(subject->control_fd, CONTROL_MEND_FEED, &(struct control_mend){0});

    /* This is the file that is already held, now with leave to write. */
    int error = file_get(subject->site->cache, subject->inode, FILE_WRITE, &writable);
    if (!error && (error = mend_begin(&subject->mend, writable)) < 0)
        file_put(writable, FILE_WRITE);
    return error;
}

int subject_mend_feed(struct subject *subject, uint64_t offset, const uint8_t *data, size_t length)
{
    struct control_mend call = {0};
    int error = 0;

    if (subject->file)
        return mend_feed(subject->mend, offset, data, length);
    for (size_t done = 0; done < length && !error; done += call.length) {
        call.offset = offset + done;
        call.length = (uint32_t)min_u64(length - done, sizeof(call.data));
        memcpy(call.data, data + done, call.length);
        error = interrupt_ioctl(subject->control_fd, CONTROL_MEND_FEED, &call);
    }
    return error;
}

int64_t subject_mend_end(struct subject *subject)
{
    int64_t blocks;

    /* Not to be interrupted: this is what puts the mtime back. */
    if (!subject->file)
        return ioctl(subject->control_fd, CONTROL_MEND_END, &blocks) < 0 ? io_error() : blocks;
    blocks = mend_end(subject->mend);
    file_put(subject->file, FILE_WRITE);
    return blocks;
}
