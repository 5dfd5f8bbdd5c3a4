/* The sector that says what a group's parity was computed for. No I/O. */
#ifndef SUMFS_PARITY_HEADER_H
#define SUMFS_PARITY_HEADER_H

#include "parity/geometry.h"

struct parity_header {
    uint64_t csum;  /* the sum of csum_term over the group's blocks */
    uint64_t stamp; /* as in struct parity_link */
    uint8_t summary[HEADER_CHECK_BYTES];
};

/* key is the file's bookkeeping key, or NULL on a plain volume. */
int header_encode(uint8_t sector[SHARD_BYTES], const struct parity_header *header,
                  const struct group *group, const uint8_t *key);

/* Takes any bytes, and may change them. Returns whether they are a header of this group. */
bool header_decode(uint8_t sector[SHARD_BYTES], struct parity_header *header,
                   const struct group *group, const uint8_t *key);

#endif
