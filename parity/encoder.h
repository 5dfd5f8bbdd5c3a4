/*
 * Computes one group's parity from a reading that someone else makes. The reading goes through the
 * encoder's filter, in rising order and on one thread at a time. What it leaves out counts as
 * zeros.
 */
#ifndef SUMFS_PARITY_ENCODER_H
#define SUMFS_PARITY_ENCODER_H

#include "batch/extra_jobs.h"
#include "parity/file.h"
#include "store/content.h"

struct encoder;

/*
 * With may_use_gpu, the accumulators are on the GPU if it has room. Otherwise this may wait for the
 * memory of other encoders, so the caller holds no lock, and keeps a thread at the reading until
 * the encoder is freed. Returns NULL when out of memory.
 */
struct encoder *encoder_new(struct batcher *batcher, const struct group *group, bool may_use_gpu);

struct read_filter *encoder_filter(struct encoder *encoder);

/* What each of the reading's reservations must carry to the GPU, or NULL if the CPU encodes. */
struct extra_jobs *encoder_jobs(struct encoder *encoder);

/* For the rest, no reservation is outstanding, and the caller holds no lock. */

/* The GPU failed, or its answer was wrong. */
#define ENCODER_NEEDS_CPU (-ENODEV)
#define ENCODER_GPU_WRONG (-EILSEQ)

/* Completes the parity. Returns 0, -ENOMEM, or one of those two. */
int encoder_finish(struct encoder *encoder);

/* Once it is finished. Sets header's summary. */
int encoder_write(struct encoder *encoder, const struct parity_file *file,
                  struct parity_header *header);

/* Accepts NULL. */
void encoder_free(struct encoder *encoder);

#endif
