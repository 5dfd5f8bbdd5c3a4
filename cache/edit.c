#include "cache/edit.h"

#include <stdlib.h>

#include "cache/read.h"

bool edit_place(struct edit *edit, uint64_t size)
{
    uint64_t start = edit->offset;

    edit->old_size = edit->new_size = size;
    switch (edit->kind) {
    case EDIT_WRITE:
    case EDIT_CLONE:
        start = start == FILE_APPEND ? size : start;
        edit->range = (struct range){start, start + edit->length};
        edit->new_size = max_u64(size, edit->range.end);
        return edit->length != 0;
    case EDIT_ZERO:
        edit->range = (struct range){start, min_u64(start + edit->length, size)};
        return start < edit->range.end;
    case EDIT_RESIZE:
    case EDIT_EXTEND:
        edit->range = (struct range){start, start};
        edit->new_size = start;
        return edit->kind == EDIT_RESIZE ? start != size : start > size;
    }
    return false;
}

static int add_edge(struct file *file, struct edit *edit, uint64_t index)
{
    uint64_t start = block_start(file, index), size = edit->old_size;

    if (start >= edit->new_size || (edit->inner.first <= index && index < edit->inner.end) ||
        (edit->edge_count && edit->edges[edit->edge_count - 1].index == index) ||
        (start >= size && !edit->data))
        return 0;

    size_t old_length = start < size ? block_length(file, index, size) : 0;
    size_t length = block_length(file, index, edit->new_size);
    uint8_t *content = malloc(max_u64(old_length, length));
    if (!content)
        return -ENOMEM;
    edit->edges[edit->edge_count++] = (struct edge){index, content};

    bool keeps = old_length && (start < edit->range.start || edit->range.end < start + old_length);
    int error = keeps ? read_block_to_keep(file, index, content) : 0;
    if (length > old_length)
        memset(content + old_length, 0, length - old_length);

    uint64_t from = max_u64(start, edit->range.start);
    uint64_t to = min_u64(start + length, edit->range.end);
    if (from < to && edit->data)
        memcpy(content + (from - start), edit->data + (from - edit->range.start), to - from);
    else if (from < to)
        memset(content + (from - start), 0, to - from);
    return error;
}

int edit_plan(struct file *file, struct edit *edit)
{
    uint64_t block = block_bytes(file), size = file->state->size;
    int error = 0;

    edit_free_edges(edit);
    if (!edit_place(edit, size))
        return 0;
    if (edit->new_size > INT64_MAX)
        return -EFBIG;

    struct range range = edit->range;
    edit->inner.first = div_round_up(range.start, block);
    edit->inner.end =
        range.end == edit->new_size ? div_round_up(range.end, block) : range.end / block;
    edit->inner.end = max_u64(edit->inner.first, edit->inner.end);
    if (size % block && size < range.start)
        error = add_edge(file, edit, size / block);
    if (!error && range.start % block)
        error = add_edge(file, edit, range.start / block);
    if (!error && range.end % block)
        error = add_edge(file, edit, range.end / block);
    return error ? error : 1;
}

void edit_free_edges(struct edit *edit)
{
    while (edit->edge_count)
        free(edit->edges[--edit->edge_count].content);
}

struct range edit_intent(const struct edit *edit)
{
    if (edit->new_size == edit->old_size)
        return edit->range;
    return (struct range){min_u64(edit->range.start, edit->old_size), RANGE_ENDLESS};
}
