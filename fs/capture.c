#include "fs/capture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"

int capture_begin(struct capture *capture)
{
    capture->saved_fd = io_result(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    if (capture->saved_fd < 0)
        return capture->saved_fd;
    capture->memory_fd = io_result(memfd_create("messages", MFD_CLOEXEC));
    if (capture->memory_fd < 0) {
        close(capture->saved_fd);
        return capture->memory_fd;
    }
    dup2(capture->memory_fd, STDERR_FILENO);
    return 0;
}

void capture_end(struct capture *capture)
{
    ssize_t length = io_read_at(capture->memory_fd, capture->text, sizeof(capture->text) - 1, 0);

    while (length > 0 && capture->text[length - 1] == '\n')
        length--;
    capture->text[length > 0 ? length : 0] = '\0';
    dup2(capture->saved_fd, STDERR_FILENO);
    close(capture->saved_fd);
    close(capture->memory_fd);
}
