#include "fs/request.h"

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
