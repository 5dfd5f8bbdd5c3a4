/* BLAKE3 on the GPU. One thread makes one subtree, with its stack in shared memory. */
#ifndef SUMFS_KERNELS_CUDA_BLAKE3_H
#define SUMFS_KERNELS_CUDA_BLAKE3_H

#include "kernels/cuda/hash_place.h"

#define BLAKE3_INLINE KERNEL_INLINE
typedef uint32_t blake3_word;

KERNEL_INLINE uint32_t blake3_rotate(uint32_t word, int right_bits)
{
    return word_rotate(word, 32 - right_bits);
}

#include "kernels/blake3_compress.h"

struct blake3_thread {
    union hash_shared *shared;
    uint32_t thread;
    uint64_t first_chunk;
    uint32_t length, blocks;
    uint32_t root_flag;
    uint32_t depth; /* of the stack */
};

/* Merges a finished chunk with the subtrees that it completes. The last completes them all. */
KERNEL_INLINE void blake3_end_chunk(struct blake3_thread *tree, uint32_t value[8], uint32_t chunks,
                                    bool is_last)
{
    ROLLED
    for (; is_last ? tree->depth != 0 : chunks % 2 == 0; chunks /= 2) {
        uint32_t m[16];

        tree->depth--;
        UNROLLED
        for (int i = 0; i < 8; i++) {
            m[i] = tree->shared->blake3_stacks[tree->depth][i][tree->thread];
            m[8 + i] = value[i];
        }
        blake3_start(value);
        blake3_compress(value, m, 0, 0, BLAKE3_BLOCK_BYTES,
                        BLAKE3_PARENT | (is_last && !tree->depth ? tree->root_flag : 0));
    }
    if (is_last)
        return;
    UNROLLED
    for (int i = 0; i < 8; i++)
        tree->shared->blake3_stacks[tree->depth][i][tree->thread] = value[i];
    tree->depth++;
    blake3_start(value);
}

KERNEL_INLINE void blake3_take_block(struct blake3_thread *tree, uint32_t value[8],
                                     const uint32_t m[16], uint32_t index)
{
    uint32_t chunk = index / BLAKE3_CHUNK_BLOCKS;
    uint64_t counter = tree->first_chunk + chunk;
    bool is_last = index + 1 == tree->blocks;
    bool ends_chunk = is_last || (index + 1) % BLAKE3_CHUNK_BLOCKS == 0;
    uint32_t flags = (index % BLAKE3_CHUNK_BLOCKS ? 0 : BLAKE3_CHUNK_START) |
                     (ends_chunk ? BLAKE3_CHUNK_END : 0) |
                     (is_last && !chunk ? tree->root_flag : 0);

    blake3_compress(value, m, (uint32_t)counter, (uint32_t)(counter >> 32),
                    is_last ? tree->length - index * BLAKE3_BLOCK_BYTES : BLAKE3_BLOCK_BYTES,
                    flags);
    if (ends_chunk)
        blake3_end_chunk(tree, value, chunk + 1, is_last);
}

KERNEL_INLINE void blake3_gpu(enum digest_alg alg, const struct hash_place *place)
{
    const struct hash_job *job = &place->work->jobs[place->index];
    uint32_t length = job->length, flags = job->flags, value[8], m[16] = {0};
    const uint8_t *data = hash_message(place->work, job->offset, flags);
    struct blake3_thread tree = {
        place->shared,
        place->index % HASH_BLOCK_THREADS,
        flags & HASH_BLOCK ? job->position / BLAKE3_CHUNK_BYTES : 0,
        length,
        length ? (length - 1) / BLAKE3_BLOCK_BYTES + 1 : 1,
        flags & HASH_BLOCK ? 0 : BLAKE3_ROOT,
        0,
    };

    if (!(job->algs & DIGEST_BIT(alg)) || length > HASH_TREE_MAX_BYTES)
        return;
    blake3_start(value);

    /* As in md_blocks, each turn fetches a block and compresses the one before. */
    ROLLED
    for (uint32_t index = 0; index <= tree.blocks; index++) {
        struct quad next[4];

        hash_fetch(data, length, index * BLAKE3_BLOCK_BYTES, next);
        if (index)
            blake3_take_block(&tree, value, m, index - 1);
        UNROLLED
        for (int i = 0; i < 16; i++)
            m[i] = next[i / 4].word[i % 4];
    }

    UNROLLED
    for (int first = 0; first < 8; first += 4) {
        struct quad quad = {{value[first], value[first + 1], value[first + 2], value[first + 3]}};

        quad_store(hash_result(place, alg) + 4 * first, quad);
    }
}

#endif
