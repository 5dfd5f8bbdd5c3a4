/*
 * Serial whole-file digests of a file that is written in order from its start. Each
 * algorithm has a stream on the CPU, fed from the writers' own buffers. All calls are exclusive,
 * but for streams_feed.
 */
#ifndef SUMFS_CACHE_STREAMS_H
#define SUMFS_CACHE_STREAMS_H

#include "base/list.h"
#include "kernels/digest.h"

struct streams;

/* The data of one write, on its way into the streams. A zeroed one holds nothing. */
struct stream_piece {
    struct list link;
    const uint8_t *data;
    uint64_t offset;
    size_t length;
};

/* They begin stopped. Returns NULL when out of memory. The second accepts NULL. */
struct streams *streams_new(void);
void streams_free(struct streams *streams);

/* Starts over at offset 0. */
void streams_restart(struct streams *streams, unsigned algs);
void streams_stop(struct streams *streams);

/*
 * Notes a change at offset; data is NULL unless it is a write. If that continues the streams, it is
 * queued in piece. If it changes what they have had, they stop.
 */
void streams_note_change(struct streams *streams, struct stream_piece *piece, const uint8_t *data,
                         uint64_t offset, size_t length);

/* No lock. Must follow streams_note_change, and returns once the data is no longer needed. */
void streams_feed(struct streams *streams, struct stream_piece *piece);

/* Returns the algorithms that it has set in out: none, unless exactly size bytes were streamed. */
unsigned streams_digests(struct streams *streams, uint64_t size, struct digests *out);

#endif
