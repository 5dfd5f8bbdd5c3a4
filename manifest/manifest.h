/* Reads a checksum list, in whichever dialects it has, and writes one. */
#ifndef SUMFS_MANIFEST_MANIFEST_H
#define SUMFS_MANIFEST_MANIFEST_H

#include <stdio.h>

#include "manifest/line.h"
#include "manifest/origin.h"

struct manifest_reader;

/* The stream and the origin stay the caller's. Returns NULL when out of memory. */
struct manifest_reader *manifest_reader_new(FILE *stream, const struct manifest_origin *origin);
/* Accepts NULL. */
void manifest_reader_free(struct manifest_reader *reader);

/*
 * Reads the next entry or bad line. Returns 1, 0 at the end, -E2BIG as soon as a line passes
 * MANIFEST_MAX_LINE_BYTES, -EILSEQ for an encoding that cannot be read, -ENOTSUP for a format that
 * is refused whole, or the stream's error. After an error, reading cannot go on and problem is
 * set, with number unless no one line is at fault. A bag's names are relative to origin->bag.
 */
int manifest_read(struct manifest_reader *reader, struct manifest_line *line);

/* Writes one line as sha1sum does, or with a tag as sha1sum --tag does. */
void manifest_write(FILE *stream, const char *tag, const char *name, const char *value);

#endif
