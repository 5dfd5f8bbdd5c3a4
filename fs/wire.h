/* Two amendments to what libfuse and the kernel say to each other, the same for every libfuse. */
#ifndef SUMFS_FS_WIRE_H
#define SUMFS_FS_WIRE_H

#include "fs/request.h"

/* Call it between mounting and the handshake. */
int wire_attach(struct fs *fs);

#endif
