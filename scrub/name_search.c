#include "scrub/name_search.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "scrub/name_forms.h"
#include "scrub/name_map.h"

/* A name as its directory spells it. */
struct name_variant {
    struct name_variant *next_alike, *next_of_all;
    bool is_directory;
    char name[];
};

/* A directory, here and below, is a real path that is empty or ends in a slash. */
static char *key_of(const char *directory, const char *name)
{
    char *composed = name_composed(name);
    char *key = composed ? text_format("%s%s", directory, composed) : NULL;

    free(composed);
    return key;
}

static int add_variant(struct name_search *search, const char *directory, const char *name,
                       bool is_directory)
{
    char *key = key_of(directory, name);
    struct name_entry *entry = name_map_add(&search->entries, key);
    struct name_variant *variant = entry ? malloc(sizeof(*variant) + strlen(name) + 1) : NULL;

    free(key);
    if (!variant)
        return -ENOMEM;
    *variant = (struct name_variant){entry->value, search->variants, is_directory};
    stpcpy(variant->name, name);
    entry->value = search->variants = variant;
    return 0;
}

static int read_directory(struct name_search *search, const char *directory)
{
    struct name_entry *entry = name_map_add(&search->directories, directory);
    struct resolved_path resolved = {0};
    int error = 0;

    if (!entry || entry->count++)
        return entry ? 0 : -ENOMEM;
    if (resolve_path(&search->resolver, *directory ? directory : "./", true, &resolved) < 0)
        return 0;

    int fd = resolved.folder->fd;
    struct hidden_directory hidden = {0};
    DIR *stream = unlocker_load(search->resolver.unlocker, fd, &hidden) < 0
                      ? NULL
                      : opendir(io_link(fd).path);
    struct entry_name shown;

    for (const struct dirent *found; stream && !error && (found = readdir(stream));) {
        bool decrypted =
            hidden.volume && entry_name_show(&hidden, found->d_name, &shown) == ENTRY_DECRYPTED;

        error = add_variant(search, directory, decrypted ? shown.text : found->d_name,
                            found->d_type == DT_DIR);
    }
    if (stream)
        closedir(stream);
    folder_drop(resolved.folder);
    return error;
}

static int look_up(struct name_search *search, const char *directory, const char *name,
                   size_t length, const struct name_variant **first)
{
    char *component = strndup(name, length);
    char *key = component ? key_of(directory, component) : NULL;
    int error = key ? read_directory(search, directory) : -ENOMEM;
    const struct name_entry *entry = error ? NULL : name_map_find(&search->entries, key);

    *first = entry ? entry->value : NULL;
    free(component);
    free(key);
    return error;
}

static int find_below(struct name_search *search, const char *directory, const char *rest,
                      struct name_fits *fits)
{
    size_t length = strcspn(rest, "/");
    const struct name_variant *variant;
    int error = look_up(search, directory, rest, length, &variant);

    for (; variant && !error && fits->count < 2; variant = variant->next_alike) {
        char *path = text_format("%s%s%s", directory, variant->name, rest[length] ? "/" : "");

        if (!path)
            return -ENOMEM;
        if (rest[length])
            error = find_below(search, path, rest + length + 1, fits);
        else if (!variant->is_directory && !manifest_index_find(search->list, path).algs &&
                 !fits->count++)
            fits->path = path;
        if (fits->path != path)
            free(path);
    }
    return error;
}

int name_search_find(struct name_search *search, const char *path, struct name_fits *fits)
{
    return find_below(search, *path == '/' ? "/" : "", path + (*path == '/'), fits);
}

void name_search_destroy(struct name_search *search)
{
    for (struct name_variant *variant = search->variants, *next; variant; variant = next) {
        next = variant->next_of_all;
        free(variant);
    }
    name_map_clear(&search->entries);
    name_map_clear(&search->directories);
    resolver_clear(&search->resolver);
}
