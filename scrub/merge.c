#include "scrub/merge.h"

#include <stdlib.h>
#include <string.h>

#include "scrub/interrupt.h"

void merge_begin(struct merge *merge)
{
    merge->lookup = backing_lookup(merge->scope->backing, merge->cross_mounts);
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

/* Returns false for a path that lies behind: a directory too large to sort comes in several runs.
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

/* With room for a slash after it. */
static char *path_of(struct merge *merge, const char *shown)
{
    const struct scope *scope = merge->scope;
    size_t top_bytes = strlen(scope->shown);
    /* A walk calls its own top ".", if that has no name. */
    const char *relative = strcmp(shown, ".") == 0 ? "" : shown + strnlen(shown, top_bytes);
    char *path = malloc(strlen(scope->path) + strlen(relative) + 3);

    if (path)
        stpcpy(stpcpy(stpcpy(path, scope->path), *scope->path && *relative ? "/" : ""), relative);
    else
        sql_fail(merge->catalog, -ENOMEM, NULL);
    return path;
}

const struct catalog_row *merge_meet(struct merge *merge, const char *shown)
{
    free(merge->path);
    if (!(merge->path = path_of(merge, shown)))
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
    char *path = path_of(merge, shown);
    size_t length = path ? strlen(path) : 0;

    if (length) {
        length -= path[length - 1] == '/';
        stpcpy(path + length, "/");
        advance_to(merge, path);
        path[length] = '\0';
    }
    spare(merge, path);
}

void merge_end(struct merge *merge, bool finished)
{
    if (finished && merge->absent)
        pass_rows_before(merge, NULL);
    cursor_close(&merge->cursor);
    lookup_clear(&merge->lookup);
    free(merge->path);
    free(merge->furthest);
    free(merge->spared);
}
