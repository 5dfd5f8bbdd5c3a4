#include "scrub/scope.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "catalog/cursor.h"
#include "scrub/resolve.h"
#include "scrub/stored_path.h"

static bool ends_in_slash(const char *text)
{
    return *text && text[strlen(text) - 1] == '/';
}

static int name_directory(struct scope *scope, const char *shown)
{
    scope->shown = text_format("%s%s", shown, !*shown || ends_in_slash(shown) ? "" : "/");
    scope->below = strdup("");
    return scope->shown && scope->below ? 0 : -ENOMEM;
}

int scope_open_directory(struct scope *scope, int fd, const char *shown)
{
    *scope = (struct scope){.exists = true};
    if ((fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return io_error();
    return (scope->folder = folder_new(fd)) ? name_directory(scope, shown) : -ENOMEM;
}

static int resolve(const char *path, struct unlocker *unlocker, struct resolved_path *resolved)
{
    struct resolver resolver = {AT_FDCWD, .unlocker = unlocker};
    int error = resolve_path(&resolver, path, true, resolved);

    resolver_clear(&resolver);
    return error;
}

/* Cuts names off the end until what is left is a directory. */
static int open_gone(struct scope *scope, const char *operand, struct unlocker *unlocker)
{
    struct resolved_path resolved = {0};
    char *path = scope->shown = strdup(operand);
    int error = -ENOENT;

    if (!path)
        return -ENOMEM;
    while (ends_in_slash(path))
        path[strlen(path) - 1] = '\0';

    size_t cut = strlen(path);
    while ((error == -ENOENT || error == -ENOTDIR) && cut) {
        for (cut--; cut && path[cut - 1] != '/';)
            cut--;

        char *above = text_format("%.*s.", (int)cut, path);
        error = above ? resolve(above, unlocker, &resolved) : -ENOMEM;
        free(above);
    }
    scope->folder = resolved.folder;
    if (error)
        return error;
    if (!(scope->below = strdup(path + cut)))
        return -ENOMEM;
    text_tidy_path(scope->below);
    return 0;
}

int scope_open(struct scope *scope, const char *operand, struct unlocker *unlocker)
{
    struct resolved_path resolved = {0};
    int error = resolve(operand, unlocker, &resolved);

    *scope = (struct scope){.folder = resolved.folder, .exists = !error};
    if (error)
        return error == -ENOENT || error == -ENOTDIR ? open_gone(scope, operand, unlocker) : error;
    if (!*resolved.name)
        return name_directory(scope, operand);
    scope->shown = strdup(operand);
    scope->below = strdup(resolved.name);
    return scope->shown && scope->below ? 0 : -ENOMEM;
}

int scope_place(struct scope *scope, const struct backing *backing, struct catalog *catalog)
{
    struct path_encrypter encrypter = {backing, .catalog = catalog};

    errno = ENAMETOOLONG;

    char *folder = backing_path_of(backing, scope->folder->fd);
    if (!folder)
        return io_error();
    scope->backing = backing;
    scope->folder_bytes = strlen(folder);

    /* What was found in a backing directory has its stored name already. */
    int error = scope->exists && !backing_is_mounted(backing)
                    ? -ENOENT
                    : stored_path_join(&encrypter, folder, scope->below, &scope->path);
    if (error == -ENOENT)
        scope->path = text_join_path(folder, scope->below);
    path_encrypter_clear(&encrypter);
    free(folder);
    return scope->path ? 0 : error == -ENOENT ? -ENOMEM : error;
}

void scope_close(struct scope *scope)
{
    folder_drop(scope->folder);
    free(scope->shown);
    free(scope->below);
    free(scope->path);
    free(scope->judged);
}

const char *scope_relative(const struct scope *scope, const char *path)
{
    path += strlen(scope->path);
    return path + (*path == '/');
}

const char *scope_shown_tail(const struct scope *scope, const char *shown)
{
    /* A walk calls its own top ".", if that has no name. */
    return strcmp(shown, ".") == 0 ? "" : shown + strnlen(shown, strlen(scope->shown));
}

const char *scope_from_folder(const struct scope *scope, const char *path)
{
    path += scope->folder_bytes;
    return path + (*path == '/');
}

/* name leads to the scope, whose own path is given. Returns how much leads to the root, or -1. */
static int root_bytes_of(const char *name, const char *own)
{
    size_t end = strlen(name) - ends_in_slash(name), length = strlen(own);

    if (end < length || strncmp(name + end - length, own, length) != 0)
        return -1;
    return end == length || name[end - length - 1] == '/' ? (int)(end - length) : -1;
}

/* A file's earlier name may lie outside the scope. path is decrypted. */
static char *show_from_root(const struct scope *scope, const char *path)
{
    char *own = backing_show(scope->backing, scope->path, scope->path);
    char *absolute = text_format("%s/%s", io_path(scope->folder->fd).text, scope->below);
    const char *name = own && root_bytes_of(scope->shown, own) >= 0 ? scope->shown : absolute;
    int length = own && name ? root_bytes_of(name, own) : -1;
    char *shown = length < 0 ? text_format("%s/%s", scope->backing->location.volume->path, path)
                             : text_format("%.*s%s", length, name, path);

    free(absolute);
    free(own);
    return shown;
}

char *scope_show(const struct scope *scope, const char *path)
{
    bool inside = path_in_scope(path, scope->path);
    char *tail = backing_show(scope->backing, path, inside ? scope_relative(scope, path) : path);
    char *shown = !tail ? NULL
                  : inside
                      ? text_format("%s%s%s", scope->shown, *scope->below && *tail ? "/" : "", tail)
                      : show_from_root(scope, tail);

    free(tail);
    return shown;
}

char *scope_backing_path(const struct scope *scope, const char *path)
{
    const struct volume *volume = scope->backing->location.volume;

    return volume->hides_names ? text_format("%s/%s", volume->path, path) : NULL;
}

bool scope_excludes(const struct scope *scope, const struct filter *filter, const char *path)
{
    char *shown = filter->count ? scope_show(scope, path) : NULL;
    bool excluded =
        shown &&
        filter_excludes(filter, (struct tree_path){
                                    shown, *scope->below ? (size_t)(basename(shown) - shown)
                                                         : strnlen(shown, strlen(scope->shown))});

    free(shown);
    return excluded;
}

/* Asks about the directories from the first `from` bytes of path on. It ends in a slash. */
static bool may_list_each(int root_fd, char *path, size_t from)
{
    for (size_t end = from;; end += strcspn(path + end, "/") + 1) {
        char kept = path[end];

        path[end] = '\0';

        int error = io_result(faccessat(root_fd, end ? path : ".", R_OK | X_OK, AT_EACCESS));
        path[end] = kept;
        if (error || !kept)
            return !error || error == -ENOENT || error == -ENOTDIR;
    }
}

bool scope_may_list(struct scope *scope, const char *path)
{
    size_t length = (size_t)(basename(path) - path);

    if (geteuid() == 0)
        return true;
    if (scope->judged && strncmp(scope->judged, path, length) == 0 && !scope->judged[length])
        return scope->may_list;
    free(scope->judged);
    scope->judged = strndup(path, length);

    /* Whoever names a directory need not be able to list those above it. */
    size_t from =
        path_in_scope(path, scope->path) ? (size_t)(scope_from_folder(scope, path) - path) : 0;
    return scope->may_list =
               scope->judged && may_list_each(scope->backing->location.volume->root_fd,
                                              scope->judged, min_u64(from, length));
}

bool scope_has_rows(struct scope *scope, struct catalog *catalog)
{
    struct cursor cursor;

    cursor_open(&cursor, catalog, scope->path, ROWS_ALL);

    const struct catalog_row *row = cursor_next(&cursor);
    bool has_rows = row && scope_may_list(scope, row->path);
    cursor_close(&cursor);
    return has_rows;
}
