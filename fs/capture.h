/* Collects what libfuse and fusermount3 write to standard error, to make one safe line of it. */
#ifndef SUMFS_FS_CAPTURE_H
#define SUMFS_FS_CAPTURE_H

#include <limits.h>

struct capture {
    int saved_fd, memory_fd;
    char text[PATH_MAX]; /* set by capture_end, without the last newline */
};

/* Returns 0 or a negative errno. On failure nothing is to be ended. */
int capture_begin(struct capture *capture);
void capture_end(struct capture *capture);

#endif
