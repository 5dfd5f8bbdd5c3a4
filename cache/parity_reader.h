/*
 * Reads a file's blocks from the disk, with what its parity rebuilds in place of bad shards. It
 * checks no block. All calls are exclusive, and the file's generation must stay the same.
 */
#ifndef SUMFS_CACHE_PARITY_READER_H
#define SUMFS_CACHE_PARITY_READER_H

#include "cache/internal.h"
#include "parity/decoder.h"

struct parity_reader {
    struct file *file;
    struct parity_layout layout;
    struct parity_file parity;
    struct direct_reader direct;
    struct group group;      /* the one selected; its content is empty at first */
    struct decoder *decoder; /* NULL if that has no parity to go by */
};

/* Gives -ENODATA unless the file is protected, and it or its volume has parity. */
int parity_reader_open(struct parity_reader *reader, struct file *file);
void parity_reader_close(struct parity_reader *reader);

/*
 * Selects the group at this offset. With a good table, its parity is used only if it is for the
 * content that the table describes. Otherwise it is taken at its word.
 */
int parity_reader_select(struct parity_reader *reader, uint64_t offset);

/* Selects and reads one block, and returns as content_read does. */
ssize_t parity_reader_read(struct parity_reader *reader, uint64_t index, uint8_t *buffer);

/* As parity_next_group. */
uint64_t parity_reader_next(struct parity_reader *reader, uint64_t offset);

#endif
