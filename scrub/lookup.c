#include "scrub/lookup.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"

#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

void lookup_clear(struct lookup *lookup)
{
    folder_drop(lookup->folder);
    free(lookup->directory);
    *lookup = (struct lookup){.top_fd = lookup->top_fd, .cross_mounts = lookup->cross_mounts};
}

static int open_child(struct lookup *lookup, int parent_fd, const char *name, size_t end)
{
    struct stat parent;
    int result = fstat(parent_fd, &parent) < 0
                     ? io_error()
                     : boundary_of_directory(parent_fd, name, parent.st_dev);

    if (result == BOUNDARY_MOUNT) {
        lookup->mount_bytes = end;
        result = lookup->cross_mounts ? boundary_probe(parent_fd, name, S_IFDIR, NULL) : -EXDEV;
    }
    if (result >= 0)
        result = io_result(openat(parent_fd, name, DIRECTORY_FLAGS));
    if (result >= 0)
        lookup->reached_bytes = end;
    return result == -ENOTDIR ? -ENOENT : result;
}

static int open_by_names(struct lookup *lookup)
{
    char *names = strdup(lookup->directory), *rest = names;
    int fd = names ? io_result(openat(lookup->top_fd, ".", DIRECTORY_FLAGS)) : -ENOMEM;

    for (const char *name; fd >= 0 && (name = strtok_r(rest, "/", &rest));) {
        int parent_fd = fd;

        fd = open_child(lookup, parent_fd, name, (size_t)(name - names) + strlen(name));
        close(parent_fd);
    }
    free(names);
    return fd;
}

static int open_directory(struct lookup *lookup)
{
    struct open_how how = {.flags = DIRECTORY_FLAGS,
                           .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, lookup->top_fd, lookup->directory, &how, sizeof(how));

    /* One call does for most. Only the other way tells where a path ends or leaves its mount. */
    if (fd >= 0)
        lookup->reached_bytes = strlen(lookup->directory);
    else if ((fd = open_by_names(lookup)) < 0)
        return fd;
    lookup->folder = folder_new(fd);
    return lookup->folder ? 0 : -ENOMEM;
}

int lookup_parent(struct lookup *lookup, const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;

    if (lookup->directory && strncmp(lookup->directory, path, length) == 0 &&
        !lookup->directory[length])
        return lookup->error;
    lookup_clear(lookup);
    lookup->directory = strndup(path, length);
    return lookup->error = lookup->directory ? open_directory(lookup) : -ENOMEM;
}
