/*
 * Gives one group's stored bytes as they were when its parity was computed. A reading through its
 * filter gets rebuilt shards in place of those that fail their checks or cannot be read. Where that
 * is impossible, it gets what the disk has. Either way the reader must check the result.
 *
 * It keeps rebuilt shards until they are forgotten: at most the group's parity and 64 MiB.
 */
#ifndef SUMFS_PARITY_DECODER_H
#define SUMFS_PARITY_DECODER_H

#include "batch/batcher.h"
#include "parity/file.h"
#include "store/content.h"

struct decoder;

/*
 * file outlives it. A NULL header stands for a group of zeros, which needs no parity.
 * Returns NULL when out of memory. The second accepts NULL.
 */
struct decoder *decoder_new(struct batcher *batcher, const struct parity_file *file,
                            const struct group *group, const struct parity_header *header);
void decoder_free(struct decoder *decoder);

struct read_filter *decoder_filter(struct decoder *decoder);

/* Whether it has seen damage in the parity itself. */
bool decoder_found_bad_parity(const struct decoder *decoder);

/*
 * Takes a data shard's content from a copy of the file, if it passes the shard's check. Without
 * the key, the payload is a whole cipher page. Stripes that had too many erasures are tried again
 * after decoder_retry.
 */
int decoder_offer(struct decoder *decoder, uint32_t shard, const uint8_t *payload, size_t length);
void decoder_retry(struct decoder *decoder);

/* The right bytes of a data shard that is known to be bad on the disk, or NULL. */
const uint8_t *decoder_replacement(const struct decoder *decoder, uint32_t shard);

/* The disk has the right bytes of this shard now. */
void decoder_forget(struct decoder *decoder, uint32_t shard);

#endif
