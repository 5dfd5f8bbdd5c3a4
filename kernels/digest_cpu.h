/* What each algorithm in cpu/ gives to digest.c. */
#ifndef SUMFS_KERNELS_DIGEST_CPU_H
#define SUMFS_KERNELS_DIGEST_CPU_H

#include "kernels/digest_piece.h"

struct digest_cpu {
    /*
     * Hashes a piece without allocating, and writes the state if more follows, else the digest.
     * state is the piece's for this algorithm, or NULL at the start of a message. An algorithm that
     * is not strong gets only whole messages.
     */
    void (*hash)(const struct digest_piece *piece, const uint8_t *state, uint8_t *out);

    /* A digest stream. create returns NULL when out of memory, and peek lets the stream go on. */
    void *(*create)(void);
    void (*update)(void *context, const void *data, size_t length);
    void (*peek)(const void *context, uint8_t *digest);
    void (*destroy)(void *context);

    /*
     * Only for a combining algorithm: adds a block to a stream that has had nothing else, by its
     * value. NULL stands for a block of zeros.
     */
    void (*add_block)(void *context, const uint8_t *value, size_t length);
};

#define DIGEST_ROW_CPU(constant, id, name, bytes, cpu, ...) extern const struct digest_cpu cpu;
DIGEST_TABLE(DIGEST_ROW_CPU, DIGEST_ROW_CPU)

#endif
