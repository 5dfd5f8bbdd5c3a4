#include "scrub/spelling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "scrub/interrupt.h"
#include "scrub/name_forms.h"
#include "scrub/name_map.h"
#include "scrub/name_search.h"

/*
 * An absolute Windows path does not say where the tree begins: C:\photos\d\f may be d/f or f. So
 * each name votes for the prefixes under which it fits a file, and is then read with the one of
 * its prefixes that has most votes. That keeps a lost d/f from being taken for an unrelated f.
 */
struct matcher {
    struct name_search search;
    struct map votes;
};

void spellings_init(struct spellings *spellings, const struct manifest_index *list)
{
    *spellings = (struct spellings){.list = list};
    list_init(&spellings->absent);
}

void spellings_destroy(struct spellings *spellings)
{
    for (struct list *link = spellings->absent.next, *next; link != &spellings->absent;
         link = next) {
        next = link->next;
        free(CONTAINER_OF(link, struct absent_name, link));
    }
    name_map_clear(&spellings->by_name);
    name_map_clear(&spellings->by_path);
}

bool spelling_may_vary(const char *name)
{
    return strchr(name, '\\') || name_is_windows_absolute(name) || !name_is_ascii(name);
}

struct absent_name *spellings_add(struct spellings *spellings, const char *name, int error)
{
    struct name_entry *entry = name_map_add(&spellings->by_name, name);

    if (!entry || entry->value)
        return entry ? entry->value : NULL;

    struct absent_name *absent = entry->value = malloc(sizeof(*absent));
    if (absent) {
        *absent = (struct absent_name){.name = entry->name, .error = error};
        list_init(&absent->link);
        list_append(&spellings->absent, &absent->link);
    }
    return absent;
}

/* The part after the next slash, or NULL. */
static char *next_tail(char *tail)
{
    char *slash = strchr(tail, '/');

    return slash ? slash + 1 : NULL;
}

/* The entry of what comes before the tail, or NULL when out of memory. */
static struct name_entry *prefix_entry(struct matcher *matcher, const char *path, char *tail)
{
    char first = *tail;

    *tail = '\0';
    struct name_entry *entry = name_map_add(&matcher->votes, path);
    *tail = first;
    return entry;
}

static int vote(struct matcher *matcher, const char *name)
{
    char *path = name_with_slashes(name);
    int error = path ? 0 : -ENOMEM;

    for (char *tail = path; tail && !error; tail = next_tail(tail)) {
        struct name_entry *prefix = prefix_entry(matcher, path, tail);
        struct name_fits fits = {0};

        error = prefix ? name_search_find(&matcher->search, tail, &fits) : -ENOMEM;
        if (fits.count)
            prefix->count++;
        free(fits.path);
    }
    free(path);
    return error;
}

static int find_by_tail(struct matcher *matcher, char *path, struct name_fits *fits)
{
    size_t most = 0;
    int error = 0;

    for (char *tail = path; tail && !error; tail = next_tail(tail)) {
        const struct name_entry *prefix = prefix_entry(matcher, path, tail);

        if (!prefix)
            return -ENOMEM;
        if (prefix->count > most) {
            free(fits->path);
            *fits = (struct name_fits){0};
        }
        /* A longer prefix with as many votes can make a fit ambiguous, but cannot supply one. */
        if (prefix->count > most || (prefix->count == most && fits->count))
            error = name_search_find(&matcher->search, tail, fits);
        most = max_u64(most, prefix->count);
    }
    return error;
}

static int find_fits(struct matcher *matcher, const char *name, struct name_fits *fits)
{
    char *path = name_with_slashes(name);
    int error = !path                            ? -ENOMEM
                : name_is_windows_absolute(name) ? find_by_tail(matcher, path, fits)
                                                 : name_search_find(&matcher->search, path, fits);

    /* The backslash may be part of the name after all, and only the accents differ. */
    if (!error && strchr(name, '\\') && !name_is_ascii(name))
        error = name_search_find(&matcher->search, name, fits);
    free(path);
    return error;
}

static int match_name(struct spellings *spellings, struct matcher *matcher,
                      struct absent_name *absent)
{
    struct name_fits fits = {0};
    int error = find_fits(matcher, absent->name, &fits);
    struct name_entry *entry = NULL;

    absent->ambiguous = fits.count > 1;
    if (!error && fits.count == 1 && !(entry = name_map_add(&spellings->by_path, fits.path)))
        error = -ENOMEM;
    if (entry) {
        absent->path = entry->name;
        absent->next_for_path = entry->value;
        entry->value = absent;
    }
    free(fits.path);
    return error;
}

/* Lines that cannot all be right are of different files, and nothing tells whose this one is. */
static void undo_if_contested(struct spellings *spellings, struct absent_name *absent)
{
    struct name_entry *entry = name_map_find(&spellings->by_path, absent->path);

    if (entry->value != absent || !absent->next_for_path ||
        !spellings_expect(spellings, absent->path).contradictory)
        return;
    entry->value = NULL;
    for (; absent; absent = absent->next_for_path) {
        absent->path = NULL;
        absent->ambiguous = true;
    }
}

int64_t spellings_match(struct spellings *spellings, const struct resolver *resolver)
{
    struct matcher matcher = {
        .search = {.resolver = {resolver->base_fd, .unlocker = resolver->unlocker},
                   .list = spellings->list}};
    int64_t count = 0;
    int error = 0;

    list_for_each (link, &spellings->absent) {
        const char *name = CONTAINER_OF(link, struct absent_name, link)->name;

        if (!error && !interrupt_signal() && name_is_windows_absolute(name))
            error = vote(&matcher, name);
    }
    list_for_each (link, &spellings->absent) {
        struct absent_name *absent = CONTAINER_OF(link, struct absent_name, link);

        if (!error && !interrupt_signal() && spelling_may_vary(absent->name))
            error = match_name(spellings, &matcher, absent);
    }
    list_for_each (link, &spellings->absent) {
        struct absent_name *absent = CONTAINER_OF(link, struct absent_name, link);

        if (absent->path)
            undo_if_contested(spellings, absent);
    }
    list_for_each (link, &spellings->absent)
        count += CONTAINER_OF(link, struct absent_name, link)->path != NULL;
    name_search_destroy(&matcher.search);
    name_map_clear(&matcher.votes);
    spellings->matched = true;
    return error ? error : count;
}

struct absent_name *spellings_find(const struct spellings *spellings, const char *name)
{
    const struct name_entry *entry = name_map_find(&spellings->by_name, name);

    return entry ? entry->value : NULL;
}

struct absent_name *spellings_find_path(const struct spellings *spellings, const char *path)
{
    const struct name_entry *entry = name_map_find(&spellings->by_path, path);

    return entry ? entry->value : NULL;
}

struct expectation spellings_expect(const struct spellings *spellings, const char *path)
{
    const struct absent_name *absent = spellings_find_path(spellings, path);

    if (!absent)
        return spellings->list ? manifest_index_find(spellings->list, path) : EXPECTATION_NONE;

    struct expectation all = EXPECTATION_NONE;
    for (; absent; absent = absent->next_for_path) {
        struct expectation one = manifest_index_find(spellings->list, absent->name);

        expectation_add(&all, one.algs, &one.digests);
        all.contradictory |= one.contradictory || (one.size_bytes >= 0 && all.size_bytes >= 0 &&
                                                   one.size_bytes != all.size_bytes);
        if (one.size_bytes >= 0)
            all.size_bytes = one.size_bytes;
    }
    return all;
}
