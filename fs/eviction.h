/* Left alone, the kernel keeps every inode until memory runs short. */
#ifndef SUMFS_FS_EVICTION_H
#define SUMFS_FS_EVICTION_H

#include "fs/request.h"

/* Has it forget the files that it holds beyond the bound. */
void eviction_run(struct fs *fs);

#endif
