#include "scrub/merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "scrub/interrupt.h"

void merge_begin(struct merge *merge)
{
    merge->lookup = backing_lookup(merge->scope->backing, merge->cross_mounts);
    merge->encrypter = (struct path_encrypter){.backing = merge->scope->backing};
    cursor_open(&merge->cursor, merge->catalog, merge->scope->path, merge->rows);
    merge->next = cursor_next(&merge->cursor);
}

/* Takes directory. */
static void spare(struct merge *merge, char *directory)
{
    if (!directory) {
        sql_fail(merge->catalog, -ENOMEM, NULL);
    } else if (merge->spared && path_in_scope(directory, merge->spared)) {
        free(directory);
    } else {
        free(merge->spared);
        merge->spared = directory;
    }
}

static void tell_not_mounted(struct merge *merge, const struct catalog_row *row)
{
    spare(merge, strndup(row->path, row->stat.mount_bytes));

    char *shown = merge->spared ? scope_show(merge->scope, merge->spared) : NULL;
    if (shown)
        merge->not_mounted(merge->context, shown);
    free(shown);
}

/* The walk may have left the file out, or have raced with it, so only a lookup can tell. */
static void judge_unmet(struct merge *merge, const struct catalog_row *row)
{
    struct file_stat stat;

    if (!merge->absent || interrupt_signal() ||
        (merge->spared && path_in_scope(row->path, merge->spared)) ||
        scope_excludes(merge->scope, merge->filter, row->path))
        return;

    int error = backing_stat(merge->scope->backing, &merge->lookup, row->path, row, &stat);
    if (error == -ENOENT && scope_may_list(merge->scope, row->path))
        merge->absent(merge->context, row);
    else if (error == BACKING_NOT_MOUNTED)
        tell_not_mounted(merge, row);
}

/* A NULL path stands for the end. */
static void pass_rows_before(struct merge *merge, const char *path)
{
    for (; merge->next && (!path || strcmp(merge->next->path, path) < 0);
         merge->next = cursor_next(&merge->cursor))
        judge_unmet(merge, merge->next);
}

/*
 * Returns false for a path that lies behind. A directory too large to sort comes in several runs,
 * and hidden names come in the order in which they are shown.
 */
static bool advance_to(struct merge *merge, const char *path)
{
    if (merge->furthest && strcmp(path, merge->furthest) < 0)
        return false;
    free(merge->furthest);
    if (!(merge->furthest = strdup(path)))
        sql_fail(merge->catalog, -ENOMEM, NULL);
    pass_rows_before(merge, path);
    return true;
}

/* Takes the shown path from the scope on. */
static char *path_of(struct merge *merge, const char *relative)
{
    char *path;

    merge->path_error = stored_path_join(&merge->encrypter, merge->scope->path, relative, &path);
    if (merge->path_error == -ENOMEM)
        sql_fail(merge->catalog, -ENOMEM, NULL);
    return path;
}

const struct catalog_row *merge_meet(struct merge *merge, const char *shown)
{
    free(merge->path);
    if (!(merge->path = path_of(merge, scope_shown_tail(merge->scope, shown))))
        return NULL;
    if (!advance_to(merge, merge->path))
        return row_load(merge->catalog, merge->path, &merge->met) ? &merge->met : NULL;
    if (!merge->next || strcmp(merge->next->path, merge->path) != 0)
        return NULL;
    merge->met = *merge->next;
    merge->met.path = merge->path;
    merge->next = cursor_next(&merge->cursor);
    return &merge->met;
}

void merge_spare(struct merge *merge, const char *shown)
{
    const char *relative = scope_shown_tail(merge->scope, shown);
    size_t length = strlen(relative);
    char *name = strndup(relative, length - (length && relative[length - 1] == '/'));
    char *path = name ? path_of(merge, name) : NULL;
    char *inside = path ? text_format("%s/", path) : NULL;

    if (inside && *path)
        advance_to(merge, inside);
    if (path || !name)
        spare(merge, path);
    free(inside);
    free(name);
}

void merge_end(struct merge *merge, bool finished)
{
    if (finished && merge->absent)
        pass_rows_before(merge, NULL);
    cursor_close(&merge->cursor);
    lookup_clear(&merge->lookup);
    path_encrypter_clear(&merge->encrypter);
    free(merge->path);
    free(merge->furthest);
    free(merge->spared);
}
