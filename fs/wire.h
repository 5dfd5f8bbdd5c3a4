/* The parts of the kernel's protocol that not every libfuse passes on, or answers. */
#ifndef SUMFS_FS_WIRE_H
#define SUMFS_FS_WIRE_H

#include "fs/request.h"

/* Call it between mounting and the handshake. */
int wire_attach(struct fs *fs);

/* What the kernel said with the write, truncation or open that this thread is serving. */
bool wire_caller_lacks_fsetid(void);

#endif
