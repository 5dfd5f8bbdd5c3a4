/* What the mount offers the kernel: its capabilities, and a handler for each request. */
#include "fs/operations.h"

#define BACKGROUND_REQUESTS_MAX 32

static void negotiate(void *context, struct fuse_conn_info *connection)
{
    const struct fs *fs = context;

    connection->want |= connection->capable & (FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK |
                                               FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_EXPORT_SUPPORT);
    /* fuse_compat.c asks for its successor. A kernel without that clears setuid by itself. */
    connection->want &= ~FUSE_CAP_HANDLE_KILLPRIV;
    /* It would drop a file's pages after each write to it. Opening looks for outside changes. */
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    /* The pieces of one O_DIRECT append must arrive in order. */
    connection->want &= ~FUSE_CAP_ASYNC_DIO;
    /* With it, the kernel does not order O_TRUNC with writes. But strict has to see that flag. */
    if (!fs->options.strict)
        connection->want &= ~FUSE_CAP_ATOMIC_O_TRUNC;
    connection->max_write = FILE_IO_MAX_BYTES;
    connection->max_readahead = FILE_IO_MAX_BYTES;
    connection->max_read = fs->options.max_read_bytes;
    connection->max_background = BACKGROUND_REQUESTS_MAX;
}

const struct fuse_lowlevel_ops fs_operations = {
    .init = negotiate,
    .lookup = namei_lookup,
    .forget = namei_forget,
    .create = namei_create,
    .mknod = namei_mknod,
    .mkdir = namei_mkdir,
    .symlink = namei_symlink,
    .link = namei_link,
    .unlink = namei_unlink,
    .rmdir = namei_rmdir,
    .rename = namei_rename,
    .getattr = metadata_getattr,
    .setattr = setattr_apply,
    .readlink = metadata_readlink,
    .statfs = metadata_statfs,
    .open = handle_open,
    .opendir = handle_opendir,
    .release = handle_release,
    .releasedir = handle_release,
    .read = data_read,
    .write = data_write,
    .fsync = data_fsync,
    .fallocate = data_fallocate,
    .lseek = data_lseek,
    .copy_file_range = data_copy,
    .readdir = directory_read,
    .readdirplus = directory_read_plus,
    .fsyncdir = directory_fsync,
    .getxattr = xattr_get,
    .listxattr = xattr_list,
    .setxattr = xattr_set,
    .removexattr = xattr_remove,
    .ioctl = ioctl_control,
};
