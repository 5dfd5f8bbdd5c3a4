/* Hashing one piece of a message on the CPU, with the state in the form that the GPU uses. */
#ifndef SUMFS_KERNELS_DIGEST_PIECE_H
#define SUMFS_KERNELS_DIGEST_PIECE_H

#include "kernels/digest.h"

/* A state is the chaining words, in the byte order of the algorithm's digest. */
struct digest_piece {
    const uint8_t *data;
    size_t length;               /* a multiple of 128 if more follows */
    uint64_t prior_bytes;        /* a multiple of 128 */
    const struct digests *state; /* read only when prior_bytes is not 0 */
    bool more;
    bool is_block; /* of a file, at this position; see digests_compute_block */
    uint64_t position;
};

/*
 * Sets the values of algs in out: the state if more follows, else the digest. Only strong serial
 * algorithms can take a message in several pieces.
 */
void digest_piece_run(unsigned algs, const struct digest_piece *piece, struct digests *out);

#endif
