/* The ETag that S3 gives a file. It depends on how the file is uploaded, so it is never stored. */
#ifndef SUMFS_CACHE_ETAG_H
#define SUMFS_CACHE_ETAG_H

#include "cache/file.h"

/* The AWS CLI's. */
#define ETAG_DEFAULT_PART_BYTES ((uint64_t)8 << 20)

struct etag {
    char text[sizeof("0123456789abcdef0123456789abcdef-10000")];
};

/* Takes "etag", or that with the separator and a size. Returns the parts' size, or 0. */
uint64_t etag_parse(const char *text, char separator);

/* Reads the file, with its writers held back. Damage is -EIO, and an outside edit -EBUSY. */
int etag_compute(struct file *file, uint64_t part_bytes, const struct cancel *cancel,
                 struct etag *out);

#endif
