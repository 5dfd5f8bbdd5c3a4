#include "fs/inode_flags.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "fs/caller.h"

union flags {
    unsigned bits;
    struct fsxattr extended;
};

static int set_flags(fuse_req_t req, const struct target *target, int fd, unsigned command,
                     union flags *flags)
{
    bool extended = command == FS_IOC_FSSETXATTR, is_file = S_ISREG(target->node->type);
    bool appends =
        extended ? flags->extended.fsx_xflags & FS_XFLAG_APPEND : flags->bits & FS_APPEND_FL;
    bool freezes =
        extended ? flags->extended.fsx_xflags & FS_XFLAG_IMMUTABLE : flags->bits & FS_IMMUTABLE_FL;

    /* An append rewrites the last cipher page. */
    if (appends && is_file && target->fs->volume->key)
        return -EOPNOTSUPP;
    /* Afterwards the file can take no record. */
    if ((appends || freezes) && is_file && caller_is_root(req))
        cache_sync(target->fs->cache);

    int error = caller_become(req);
    if (!error) {
        stat_overlay_lock_for_change(target->inode.key);
        error = io_result(ioctl(fd, command, flags));
        stat_overlay_unlock_after_change(target->inode.key);
    }
    caller_leave(req);
    /* The kernel does not expect a new ctime. Dropping attributes alone waits for nothing. */
    fuse_lowlevel_notify_inval_inode(target->fs->session, node_id(target->node), -1, 0);
    return error;
}

bool inode_flags_answer(fuse_req_t req, const struct handle *handle, unsigned command,
                        const void *input, size_t input_bytes, size_t output_bytes)
{
    bool sets = command == FS_IOC_SETFLAGS || command == FS_IOC_FSSETXATTR;
    union flags flags = {.extended = {0}};

    if (!sets && command != FS_IOC_GETFLAGS && command != FS_IOC_FSGETXATTR)
        return false;
    if (input_bytes)
        memcpy(&flags, input, min_u64(input_bytes, sizeof(flags)));

    int fd = stat_overlay_open(handle->target.inode, O_RDONLY);
    int error = fd < 0 ? fd
                : sets ? set_flags(req, &handle->target, fd, command, &flags)
                       : io_result(ioctl(fd, command, &flags));
    io_close(fd);
    if (error)
        fuse_reply_err(req, -error);
    else
        fuse_reply_ioctl(req, 0, &flags, min_u64(output_bytes, sizeof(flags)));
    return true;
}
