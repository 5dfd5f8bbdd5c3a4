#include "fs/statx.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"

/* FUSE_STATX, which headers before Linux 6.6 lack. */
#define OPCODE_STATX 52

static void *provoke(void *point)
{
    struct statx st;

    statx(AT_FDCWD, point, 0, STATX_BTIME, &st);
    return NULL;
}

static int answer(struct fuse_session *session, struct fuse_buf *buffer)
{
    int length = fuse_session_receive_buf(session, buffer);

    if (length <= 0)
        return length == -EINTR ? 0 : -EPROTO;

    const struct fuse_in_header *request = buffer->mem;
    struct fuse_out_header reply = {sizeof(reply), -ENOSYS, request->unique};
    if (request->opcode != OPCODE_STATX)
        fuse_session_process_buf(session, buffer);
    else if (write(fuse_session_fd(session), &reply, sizeof(reply)) < 0 && errno != ENOENT)
        return io_error();
    return 0;
}

int statx_turn_off(struct fs *fs)
{
    struct pollfd device = {.fd = fuse_session_fd(fs->session), .events = POLLIN};
    struct fuse_buf buffer = {0};
    pthread_t thread;

    if (fuse_version() < FUSE_MAKE_VERSION(3, 18))
        return 0;

    int error = -pthread_create(&thread, NULL, provoke, (void *)fs->options.point);
    if (error)
        return error;
    while (!error && pthread_tryjoin_np(thread, NULL) != 0)
        if (poll(&device, 1, 1) > 0)
            error = answer(fs->session, &buffer);
    /* The unmount that follows a failure ends its call. */
    if (error)
        pthread_detach(thread);
    free(buffer.mem);
    return error;
}
