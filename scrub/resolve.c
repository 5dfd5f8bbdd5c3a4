#include "scrub/resolve.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "store/hidden/link_targets.h"

/* The kernel's own limit. */
#define MAX_SYMLINKS 40

/* Takes a path of any length. Returns an O_PATH descriptor or a negative errno. */
static int open_directory(int at_fd, const char *path)
{
    char head[PATH_MAX];
    int fd = -1;

    do {
        size_t length = strnlen(path, sizeof(head) - 1);
        int parent_fd = fd;

        /* What is too long for one call is cut after a slash. */
        for (bool cut = path[length] != '\0'; cut && length && path[length - 1] != '/';)
            length--;
        snprintf(head, sizeof(head), "%.*s", (int)length, path);
        fd = !length && *path
                 ? -ENAMETOOLONG
                 : io_result(openat(parent_fd < 0 ? at_fd : parent_fd, length ? head : ".",
                                    O_PATH | O_DIRECTORY | O_CLOEXEC));
        io_close(parent_fd);
        path += length + strspn(path + length, "/");
    } while (fd >= 0 && *path);
    return fd;
}

static int open_folder(int at_fd, const char *path, struct folder **out)
{
    int fd = open_directory(at_fd, path);

    if (fd < 0)
        return fd;
    *out = folder_new(fd);
    return *out ? 0 : -ENOMEM;
}

void resolver_clear(struct resolver *resolver)
{
    free(resolver->prefix);
    folder_drop(resolver->folder);
    resolver->prefix = NULL;
    resolver->folder = NULL;
    resolver->knows_hidden = false;
}

static int find(struct resolver *resolver, const char *path, int links_left,
                struct resolved_path *resolved);

/* One name at a time, so that each can be encrypted. */
static int open_folder_by_names(const struct resolver *from, const char *path, int links_left,
                                struct folder **out)
{
    char *names = strdup(path), *rest = names;
    struct resolved_path step = {0};
    int error = names ? open_folder(from->base_fd, *path == '/' ? "/" : "", &step.folder) : -ENOMEM;

    for (const char *name; !error && (name = strtok_r(rest, "/", &rest));) {
        struct folder *parent = step.folder;
        struct resolver within = {parent->fd, .unlocker = from->unlocker};

        step.folder = NULL;
        if (!(error = find(&within, name, links_left, &step)) && *step.name)
            error = -ENOTDIR;
        resolver_clear(&within);
        folder_drop(parent);
    }
    free(names);
    if (error)
        folder_drop(step.folder);
    else
        *out = step.folder;
    return error;
}

static int find_parent(struct resolver *resolver, const char *path, size_t length, int links_left)
{
    if (resolver->folder && strncmp(resolver->prefix, path, length) == 0 &&
        !resolver->prefix[length])
        return 0;
    resolver_clear(resolver);

    char *prefix = strndup(path, length);
    struct folder *folder = NULL;
    int error = prefix ? open_folder(resolver->base_fd, prefix, &folder) : -ENOMEM;
    /* The kernel has ruled out a loop, unless a link on the way is encrypted. */
    if ((error == -ENOENT || error == -ENAMETOOLONG) && resolver->unlocker && length)
        error = open_folder_by_names(resolver, prefix, links_left < 0 ? MAX_SYMLINKS : links_left,
                                     &folder);
    resolver->prefix = prefix;
    resolver->folder = folder;
    return error;
}

static int load_hidden(struct resolver *resolver)
{
    int error = resolver->knows_hidden
                    ? 0
                    : unlocker_load(resolver->unlocker, resolver->folder->fd, &resolver->hidden);

    /* A directory that has no id yet may be given one by a restore. */
    resolver->knows_hidden = !error && (!resolver->hidden.volume || resolver->hidden.has_id);
    return error;
}

/* A name that is not there as it is given may be a hidden one. Sets *name to the one found. */
static int examine(struct resolver *resolver, const char **name, int flags,
                   struct entry_name *stored, struct stat *st)
{
    int fd = resolver->folder->fd;
    int error = io_result(fstatat(fd, *name, st, AT_SYMLINK_NOFOLLOW | flags));

    if (error != -ENOENT || (error = load_hidden(resolver)))
        return error;
    if (!resolver->hidden.volume || (error = entry_name_find(&resolver->hidden, *name, stored)))
        return error ? error : -ENOENT;
    *name = stored->text;
    return io_result(fstatat(fd, *name, st, AT_SYMLINK_NOFOLLOW));
}

static int find(struct resolver *resolver, const char *path, int links_left,
                struct resolved_path *resolved)
{
    const char *name = basename(path);
    struct link_target target;
    struct entry_name stored;
    struct stat st;
    int error = find_parent(resolver, path, (size_t)(name - path), links_left);

    if (error)
        return error;
    if (strlen(name) >= sizeof(resolved->name))
        return -ENAMETOOLONG;

    int fd = resolver->folder->fd;
    if ((error = examine(resolver, &name, *path ? AT_EMPTY_PATH : 0, &stored, &st)))
        return error;
    resolved->mode = st.st_mode;
    if (S_ISDIR(st.st_mode)) {
        resolved->name[0] = '\0';
        return open_folder(fd, name, &resolved->folder);
    }
    if (!S_ISLNK(st.st_mode) || links_left < 0) {
        stpcpy(resolved->name, name);
        resolved->folder = folder_hold(resolver->folder);
        return 0;
    }

    /* Followed by hand, because the target's directory decides which volume it is in. */
    if (!links_left)
        return -ELOOP;
    if ((error = load_hidden(resolver)) ||
        (error = link_target_read(resolver->hidden.volume, fd, name, &target)))
        return error;

    struct resolver beyond = {fd, .unlocker = resolver->unlocker};
    error = find(&beyond, target.text, links_left - 1, resolved);
    resolver_clear(&beyond);
    return error;
}

int resolve_path(struct resolver *resolver, const char *path, bool follow,
                 struct resolved_path *resolved)
{
    return find(resolver, path, follow ? MAX_SYMLINKS : -1, resolved);
}

bool resolve_found_nothing(int error)
{
    /* SMB, FAT and ZFS refuse a backslash or bytes of another encoding with the last two. */
    return error == -ENOENT || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL ||
           error == -EILSEQ;
}

bool directory_is_within(int fd, struct inode_key ancestor, bool cross_mounts)
{
    struct inode above;

    for (bool more = directory_start_climb(&above, fd); more;
         more = directory_climb(&above, cross_mounts))
        if (inode_key_equal(above.key, ancestor)) {
            close(above.fd);
            return true;
        }
    return false;
}

bool directory_is_bookkeeping(int fd)
{
    struct io_path path = io_path(fd);

    return strcmp(basename(path.text), VOLUME_META) == 0 ||
           strstr(path.text, "/" VOLUME_META "/") != NULL;
}
