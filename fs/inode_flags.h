/* The flags of chattr(1), which are the backing inode's. */
#ifndef SUMFS_FS_INODE_FLAGS_H
#define SUMFS_FS_INODE_FLAGS_H

#include "fs/handle.h"

/* Returns false, without a reply, for an ioctl that is about something else. */
bool inode_flags_answer(fuse_req_t req, const struct handle *handle, unsigned command,
                        const void *input, size_t input_bytes, size_t output_bytes);

#endif
