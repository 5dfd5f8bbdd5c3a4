/*
 * The Merkle-Damgard construction over 64-byte blocks, which MD5, SHA-1 and SHA-256 share: padding,
 * the loop over the blocks, and the state that one job hands to the next.
 */
#ifndef SUMFS_KERNELS_CUDA_MERKLE_DAMGARD_H
#define SUMFS_KERNELS_CUDA_MERKLE_DAMGARD_H

#include "kernels/cuda/hash_place.h"

#define MD_BLOCK_BYTES 64
#define MD_BLOCK_WORDS 16
#define MD_STATE_WORDS 8  /* at most */
#define MD_LENGTH_BYTES 8 /* the bit count that ends the padding */

enum md_byte_order {
    MD_LITTLE_ENDIAN,
    MD_BIG_ENDIAN,
};

/*
 * All that sets one such algorithm apart. It must be a constant at each call, so that the compiler
 * inlines both functions and keeps the state in registers.
 */
struct md_hash {
    int state_words;
    enum md_byte_order order;
    void (*start)(uint32_t *state);
    /* Takes a block as words in that order, and may overwrite it with the message schedule. */
    void (*compress)(uint32_t *state, uint32_t *w);
};

KERNEL_INLINE uint32_t bits_choose(uint32_t selector, uint32_t if_set, uint32_t if_clear)
{
    return (selector & if_set) | (~selector & if_clear);
}

KERNEL_INLINE uint32_t bits_majority(uint32_t a, uint32_t b, uint32_t c)
{
    return (a & b) | (a & c) | (b & c);
}

struct md_message {
    const uint8_t *data;
    uint64_t total_bits;
    uint32_t whole_blocks;
    uint32_t tail_bytes;
    uint32_t blocks; /* with the padding, if the message ends here */
};

/* Converts between a little-endian word and the algorithm's byte order. */
KERNEL_INLINE uint32_t md_order(const struct md_hash *hash, uint32_t word)
{
    return hash->order == MD_LITTLE_ENDIAN ? word : word_swap(word);
}

/* Reads up to 15 bytes past the message, which BATCH_ALIGN keeps inside the area. */
KERNEL_INLINE void md_fetch_padded(const struct md_hash *hash, const struct md_message *message,
                                   uint32_t index, struct quad block[4])
{
    const uint8_t *tail = message->data + (uint64_t)message->whole_blocks * MD_BLOCK_BYTES;
    int left_bytes = index == message->whole_blocks ? (int)message->tail_bytes : -1;

    UNROLLED
    for (int i = 0; i < 4; i++, left_bytes -= QUAD_BYTES) {
        struct quad quad = {{0}};

        if (left_bytes > 0)
            quad = quad_keep(quad_stream(tail + i * QUAD_BYTES), left_bytes);
        UNROLLED
        for (int j = 0; j < 4; j++)
            if (left_bytes >= 4 * j && left_bytes < 4 * j + 4)
                quad.word[j] |= 0x80U << 8 * (left_bytes & 3);
        block[i] = quad;
    }
    if (index + 1 == message->blocks) {
        uint32_t low = (uint32_t)message->total_bits, high = (uint32_t)(message->total_bits >> 32);

        block[3].word[2] = md_order(hash, hash->order == MD_LITTLE_ENDIAN ? low : high);
        block[3].word[3] = md_order(hash, hash->order == MD_LITTLE_ENDIAN ? high : low);
    }
}

/* Gets a block of the padded message. One past the end is harmless, and reads nothing. */
KERNEL_INLINE void md_fetch(const struct md_hash *hash, const struct md_message *message,
                            uint32_t index, struct quad block[4])
{
    if (index >= message->whole_blocks) {
        md_fetch_padded(hash, message, index, block);
        return;
    }

    const uint8_t *from = message->data + (uint64_t)index * MD_BLOCK_BYTES;
    UNROLLED
    for (int i = 0; i < 4; i++)
        block[i] = quad_stream(from + i * QUAD_BYTES);
}

/*
 * Data and padding share one loop, so that the threads of a warp compress together whatever their
 * lengths. Each turn fetches a block and compresses the one before, which hides the memory's
 * latency. The first fetch must not move in front of the loop: ptxas then gives both the same
 * scoreboard, and every turn begins by waiting for the loads that it has just issued.
 */
KERNEL_INLINE void md_blocks(const struct md_hash *hash, const struct md_message *message,
                             uint32_t state[MD_STATE_WORDS])
{
    uint32_t w[MD_BLOCK_WORDS] = {0};

    ROLLED
    for (uint32_t index = 0; index <= message->blocks; index++) {
        struct quad next[4];

        md_fetch(hash, message, index, next);
        if (index)
            hash->compress(state, w);
        UNROLLED
        for (int i = 0; i < MD_BLOCK_WORDS; i++)
            w[i] = md_order(hash, next[i / 4].word[i % 4]);
    }
}

KERNEL_INLINE void md_start(const struct md_hash *hash, const uint8_t *saved, bool resume,
                            uint32_t state[MD_STATE_WORDS])
{
    if (resume) {
        /* Adding 0 ends these loads here. Left pending, they would share the loop's scoreboard. */
        UNROLLED
        for (int i = 0; i < hash->state_words; i++)
            state[i] = md_order(hash, word_add_mad(word_load(saved + 4 * i), 0));
    } else {
        hash->start(state);
    }
}

/* The job and its result are across the bus. */
KERNEL_INLINE void md_run_job(const struct md_hash *hash, enum digest_alg alg,
                              const struct hash_place *place)
{
    const struct hash_job *job = &place->work->jobs[place->index];
    uint64_t offset = job->offset, prior_bytes = job->prior_bytes;
    uint32_t length = job->length, algs = job->algs, flags = job->flags;
    uint32_t state[MD_STATE_WORDS] = {0};
    struct md_message message;

    if (!(algs & DIGEST_BIT(alg)))
        return;
    message.data = hash_message(place->work, offset, flags);
    message.total_bits = (prior_bytes + length) * 8;
    message.whole_blocks = message.blocks = length / MD_BLOCK_BYTES;
    message.tail_bytes = length % MD_BLOCK_BYTES;
    if (!(flags & HASH_MORE))
        message.blocks += message.tail_bytes < MD_BLOCK_BYTES - MD_LENGTH_BYTES ? 1 : 2;

    md_start(hash, DIGEST_OF(&job->state, alg), prior_bytes != 0, state);
    md_blocks(hash, &message, state);

    UNROLLED
    for (int first = 0; first < hash->state_words; first += 4) {
        struct quad quad;

        UNROLLED
        for (int i = 0; i < 4; i++)
            quad.word[i] = md_order(hash, state[first + i]);
        quad_store(hash_result(place, alg) + 4 * first, quad);
    }
}

#endif
