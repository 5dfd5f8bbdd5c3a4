/* Acting for the process behind a request. Each change is to the calling thread alone. */
#ifndef SUMFS_FS_CALLER_H
#define SUMFS_FS_CALLER_H

#include "fs/request.h"

/* The backing filesystem applies the umask, since only it knows whether a default ACL wins. */
int caller_adopt_umask(fuse_req_t req);

/* Takes on the caller's user and groups. Call nothing in the cache until caller_leave. */
int caller_become(fuse_req_t req);

/* Call it whatever caller_become returned. */
void caller_leave(fuse_req_t req);

/* Returns 0 for root and for the owner of the inode, and otherwise -EPERM. */
int caller_check_owner(fuse_req_t req, const struct target *target);

bool caller_in_group(fuse_req_t req, gid_t group);

static inline bool caller_is_root(fuse_req_t req)
{
    return fuse_req_ctx(req)->uid == 0;
}

#endif
