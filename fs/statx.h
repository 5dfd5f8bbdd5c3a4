/*
 * libfuse 3.18.2, when built without statx, never answers that request, and stat(1) hangs. The
 * kernel stops sending it after one ENOSYS, which is all that sumfs has to say to it anyway.
 */
#ifndef SUMFS_FS_STATX_H
#define SUMFS_FS_STATX_H

#include "fs/request.h"

/* Call it after the handshake, before the loop. Provokes the request, and refuses it itself. */
int statx_turn_off(struct fs *fs);

#endif
