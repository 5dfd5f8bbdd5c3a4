#include "fs/request.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

int target_try_file(const struct target *target, unsigned flags, struct file **file)
{
    struct node_cache *cached = &target->node->cached;
    int error = 0;

    pthread_mutex_lock(&cached->lock);
    if (!cached->overlay_held)
        error = stat_overlay_hold(target->inode.key);
    cached->overlay_held = !error;
    pthread_mutex_unlock(&cached->lock);
    return error ? error : file_get(target->fs->cache, target->inode, flags, file);
}

int target_get_file(const struct target *target, unsigned flags, struct file **file)
{
    int error = target_try_file(target, flags, file);

    if (!target_is_refusal(error))
        return error;
    log_error("%s: %s", described_path(target->fs->volume, target->inode.fd).text,
              file_strerror(error));
    return -EIO;
}

static bool is_interrupted(void *req)
{
    return fs_of(req)->stopping || fuse_req_interrupted(req);
}

struct cancel request_cancel(fuse_req_t req)
{
    return (struct cancel){is_interrupted, req};
}

static uint64_t signal_bit(int number)
{
    return (uint64_t)1 << (number - 1);
}

static uint64_t signal_set(const char *status, const char *label)
{
    const char *line = strstr(status, label);

    return line ? strtoull(line + strlen(label), NULL, 16) : 0;
}

/* FUSE does not say which signal has come. A caller that cannot be seen counts as ending. */
static bool is_ending(void *req)
{
    const uint64_t requests = signal_bit(SIGHUP) | signal_bit(SIGINT) | signal_bit(SIGTERM);
    const uint64_t harmless = signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGSTOP) |
                              signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU) |
                              signal_bit(SIGURG) | signal_bit(SIGWINCH);
    char path[32], status[16384];

    if (fs_of(req)->stopping || !fuse_req_interrupted(req))
        return fs_of(req)->stopping;
    snprintf(path, sizeof(path), "/proc/%d/status", fuse_req_ctx(req)->pid);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : io_read_at(fd, status, sizeof(status) - 1, 0);
    io_close(fd);
    if (length < 0)
        return true;
    status[length] = '\0';

    uint64_t pending = signal_set(status, "\nSigPnd:") | signal_set(status, "\nShdPnd:");
    uint64_t fatal = ~(harmless | signal_set(status, "\nSigCgt:"));
    return pending & ~signal_set(status, "\nSigBlk:") & (requests | fatal);
}

struct cancel request_cancel_if_ending(fuse_req_t req)
{
    return (struct cancel){is_ending, req};
}
