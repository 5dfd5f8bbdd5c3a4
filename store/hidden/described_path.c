#include "store/hidden/described_path.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/hidden/entry_names.h"

struct io_path decrypted_path(const struct volume *volume, int fd)
{
    struct io_path path = io_path(fd);
    char *shown =
        volume_shows_names(volume) ? entry_names_show_path(volume, AT_FDCWD, path.text, 0) : NULL;

    if (shown)
        snprintf(path.text, sizeof(path.text), "%s", shown);
    free(shown);
    return path;
}

struct io_path described_path(const struct volume *volume, int fd)
{
    struct io_path shown = decrypted_path(volume, fd), both;
    bool differs = volume_shows_names(volume) && strcmp(shown.text, volume->path) != 0 &&
                   snprintf(both.text, sizeof(both.text), "%s (stored as %s)", shown.text,
                            io_path(fd).text) > 0;

    return differs ? both : shown;
}
