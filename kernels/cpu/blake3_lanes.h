/* Several nodes of BLAKE3's tree at once, one in each lane of a vector. */
#ifndef SUMFS_KERNELS_CPU_BLAKE3_LANES_H
#define SUMFS_KERNELS_CPU_BLAKE3_LANES_H

#include <stddef.h>

#include "kernels/blake3_tree.h"

/* Nodes of one kind and length, whose inputs follow one another. */
struct blake3_nodes {
    const uint8_t *input; /* can be read up to a multiple of BLAKE3_BLOCK_BYTES, with zeros there */
    size_t count;
    uint32_t length;      /* of each */
    uint32_t flags;       /* BLAKE3_PARENT, BLAKE3_ROOT or both */
    uint64_t first_chunk; /* unless they are parents */
};

/* These take that many nodes at most, and write their chaining values, over the input if asked. */
void blake3_lanes_4(const struct blake3_nodes *nodes, uint8_t *out);
void blake3_lanes_8(const struct blake3_nodes *nodes, uint8_t *out);  /* needs AVX2 */
void blake3_lanes_16(const struct blake3_nodes *nodes, uint8_t *out); /* needs AVX-512 */

#endif
