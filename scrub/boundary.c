#include "scrub/boundary.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "scrub/interrupt.h"

#define PROBE_TIMEOUT_NS (10000 * MILLISECOND_NS)
#define PROBE_POLL_MS 100

/* A mask of 0 is what FUSE answers without its daemon, and to any user. */
static int examine(int at_fd, const char *name, struct statx *stx, dev_t *device)
{
    if (statx(at_fd, name,
              AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, 0,
              stx) < 0)
        return io_error();
    *device = makedev(stx->stx_dev_major, stx->stx_dev_minor);
    return stx->stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT) ? BOUNDARY_MOUNT
                                                                                : BOUNDARY_NONE;
}

int boundary_of_directory(int at_fd, const char *name, dev_t parent_device)
{
    struct statx stx;
    dev_t device = 0;
    int boundary = examine(at_fd, name, &stx, &device);

    if (boundary != BOUNDARY_NONE || device == parent_device)
        return boundary;
    /* Linux before 5.8 does not tell the two apart, and nor does FUSE to a stranger. */
    return stx.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT ? BOUNDARY_SUBVOLUME : BOUNDARY_MOUNT;
}

int boundary_of_file(int fd, dev_t *device)
{
    struct statx stx;

    return examine(fd, "", &stx, device);
}

bool boundary_is_read_only(int fd)
{
    /* statvfs does not tell of a read-only subvolume. */
    return faccessat(fd, ".", W_OK, AT_EACCESS) < 0 && errno == EROFS;
}

/* The child of a threaded process, so it makes nothing but system calls. */
static _Noreturn void run_probe(int at_fd, const char *name, int flags, int reply_fd)
{
    struct statfs filesystem;
    struct stat st;

    /* If it hangs, it must hold neither a volume's lock nor the pipe that someone reads us from. */
    at_fd = fcntl(at_fd, F_DUPFD, STDERR_FILENO);
    reply_fd = fcntl(reply_fd, F_DUPFD, STDERR_FILENO);
    if (dup2(at_fd, STDIN_FILENO) < 0 || dup2(reply_fd, STDOUT_FILENO) < 0)
        _exit(1);
    closefrom(STDERR_FILENO);

    /* Unlike stat, statfs is never answered from the kernel's cache. */
    int fd = openat(STDIN_FILENO, name, flags);
    int error = fd < 0 || fstatfs(fd, &filesystem) < 0 || fstat(fd, &st) < 0 ? io_error() : 0;
    _exit(write(STDOUT_FILENO, &error, sizeof(error)) < 0);
}

static int await_reply(int fd, const atomic_bool *stop)
{
    uint64_t deadline_ns = clock_now_ns() + PROBE_TIMEOUT_NS;
    int error;

    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PROBE_POLL_MS) <= 0) {
        if (interrupt_signal() || (stop && *stop))
            return -EINTR;
        if (clock_now_ns() >= deadline_ns)
            return -ETIMEDOUT;
    }
    return read(fd, &error, sizeof(error)) == sizeof(error) ? error : -ECHILD;
}

/* It takes a process, because a thread that even SIGKILL cannot wake would keep us from exiting. */
int boundary_probe(int at_fd, const char *name, mode_t type, const atomic_bool *stop)
{
    /* O_DIRECTORY is what sets off an automount. */
    int flags = O_PATH | O_NOFOLLOW | (S_ISDIR(type) ? O_DIRECTORY : 0);
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return io_error();

    pid_t pid = fork();
    if (pid == 0)
        run_probe(at_fd, name, flags, ends[1]);

    int error = pid < 0 ? io_error() : 0;
    close(ends[1]);
    if (pid > 0) {
        error = await_reply(ends[0], stop);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, error == -ETIMEDOUT || error == -EINTR ? WNOHANG : 0);
    }
    close(ends[0]);
    return error;
}
