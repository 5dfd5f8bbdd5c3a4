/* One change of content, and the blocks that it touches. */
#ifndef SUMFS_CACHE_EDIT_H
#define SUMFS_CACHE_EDIT_H

#include "cache/internal.h"

enum edit_kind {
    EDIT_WRITE,
    EDIT_CLONE,  /* from the same offset of the source */
    EDIT_ZERO,   /* within the size */
    EDIT_RESIZE, /* to offset */
    EDIT_EXTEND, /* the same, but never shorter */
};

/* A block that keeps some old bytes or gains some zeros, with its content after the change. */
struct edge {
    uint64_t index;
    uint8_t *content;
};

struct edit {
    /* What was asked for. */
    enum edit_kind kind;
    uint64_t offset, length;
    const uint8_t *data; /* for EDIT_WRITE */
    struct file *source; /* for EDIT_CLONE */
    int zero_mode;       /* for EDIT_ZERO, as content_zero takes it */

    /* What that comes to in the file as it is. */
    struct range range; /* replaced with data or zeros; empty for a change of size alone */
    uint64_t old_size, new_size;
    struct blocks inner; /* wholly replaced */
    unsigned edge_count;
    struct edge edges[3]; /* the old last block, and those at the range's two ends */
};

/* Sets the range and the sizes for a file of this size, and returns whether anything changes. */
bool edit_place(struct edit *edit, uint64_t size);

/*
 * Exclusive. Works the edit out for a VALID file, and reads and checks the blocks that it partly
 * keeps, so that no damage gets a new csum. Returns 1, 0 if there is nothing to do, or an error as
 * from read_blocks_reporting. It may be called again, and edit_free_edges must follow.
 */
int edit_plan(struct file *file, struct edit *edit);
void edit_free_edges(struct edit *edit);

/* The bytes that need a write intent. */
struct range edit_intent(const struct edit *edit);

#endif
