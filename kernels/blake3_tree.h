/* The sizes and flags of BLAKE3's tree, from its specification. */
#ifndef SUMFS_KERNELS_BLAKE3_TREE_H
#define SUMFS_KERNELS_BLAKE3_TREE_H

#include <stdint.h>

#define BLAKE3_BLOCK_BYTES 64 /* what one compression takes; no block of a file */
#define BLAKE3_CHUNK_BLOCKS 16
#define BLAKE3_CHUNK_BYTES 1024
#define BLAKE3_VALUE_BYTES 32

#define BLAKE3_CHUNK_START 1U
#define BLAKE3_CHUNK_END 2U
#define BLAKE3_PARENT 4U
#define BLAKE3_ROOT 8U

#endif
