/*
 * All that one thread of the AES-256-GCM kernel computes. A warp does one job.
 *
 * GHASH is a polynomial in H whose coefficients are the blocks of the associated data, of the
 * ciphertext and of the lengths. With zeros in front to make their number a multiple of 32, thread
 * T takes every 32nd: Horner's rule in H^32, and a last factor of H^(32 - T). The tag is then the
 * XOR of the threads' shares, and that is all that they exchange.
 */
#ifndef SUMFS_KERNELS_CUDA_CIPHER_THREAD_H
#define SUMFS_KERNELS_CUDA_CIPHER_THREAD_H

#include "kernels/batch.h"
#include "kernels/cuda/aes.h"
#include "kernels/cuda/ghash.h"

#define CIPHER_RESULT_WORDS (sizeof(struct cipher_result) / sizeof(uint32_t))

/* Passed to the kernel by value. Every pointer is one that the GPU can follow. */
struct cipher_work {
    const uint8_t *input;
    uint8_t *output;
    const struct cipher_job *jobs;
    struct cipher_result *results;
    uint32_t job_count;
};

/* Sets *stride to h^32, and returns h^(32 - thread). */
KERNEL_INLINE struct quad cipher_powers(struct quad h, uint32_t thread, struct quad *stride)
{
    struct quad weight = h;

    ROLLED
    for (uint32_t bit = 1; bit < WARP_THREADS; bit *= 2) {
        if (!(thread & bit))
            weight = ghash_multiply(weight, h);
        h = ghash_multiply(h, h);
    }
    *stride = h;
    return weight;
}

/* Transforms one block, and returns its ciphertext. A last block is filled up with zeros. */
KERNEL_INLINE struct quad cipher_block(const struct cipher_work *work, const struct cipher_job *job,
                                       int at, struct quad keystream)
{
    int left_bytes = (int)job->length - at;
    struct quad in = quad_keep(quad_stream(work->input + job->input_offset + at), left_bytes);
    struct quad out = quad_keep(quad_xor(in, keystream), left_bytes);

    quad_store(work->output + job->output_offset + at, out);
    return job->decrypt ? in : out;
}

/* Writes this thread's blocks of the output, and returns its share of the tag. */
KERNEL_INLINE struct quad cipher_thread(const struct cipher_work *work,
                                        const struct cipher_job *job, const struct aes_table *table,
                                        uint32_t thread)
{
    const struct quad zero = {{0}};
    int aad_blocks = (job->aad_bytes + QUAD_BYTES - 1) / QUAD_BYTES;
    int data_blocks = ((int)job->length + QUAD_BYTES - 1) / QUAD_BYTES;
    struct quad sum = zero, keystream = zero, counter = quad_load(job->nonce), stride;
    struct aes aes;

    aes.table = table;
    aes.copy = thread;
    aes_set_key(&aes, job->key);

    struct quad weight = cipher_powers(ghash_reflect(aes_encrypt(&aes, zero)), thread, &stride);

    /* Data counts from block 0. The associated data is before it, and the lengths are after. */
    int last = data_blocks - (WARP_THREADS - 1) + (int)thread;
    int first = last - (aad_blocks + data_blocks) / WARP_THREADS * WARP_THREADS;
    ROLLED
    for (int index = first; index <= last; index += WARP_THREADS) {
        struct quad block = zero;

        /* Data starts at counter 2. The lengths need no keystream, so they make the tag's mask. */
        counter.word[3] = word_swap(index == data_blocks ? 1 : (uint32_t)index + 2);
        keystream = aes_encrypt(&aes, counter);
        if (index == data_blocks) {
            block.word[1] = word_swap(job->aad_bytes * 8U);
            block.word[3] = word_swap(job->length * 8U);
        } else if (index >= 0) {
            block = cipher_block(work, job, index * QUAD_BYTES, keystream);
        } else if (index >= -aad_blocks) {
            int at = (index + aad_blocks) * QUAD_BYTES;

            block = quad_keep(quad_load(job->aad + at), job->aad_bytes - at);
        }
        sum = ghash_multiply(quad_xor(sum, ghash_reflect(block)), index == last ? weight : stride);
    }
    return quad_xor(ghash_reflect(sum), last == data_blocks ? keystream : zero);
}

/*
 * One word of the job's struct cipher_result, so that the warp stores it in one bus transaction.
 * Decrypting does not give away the tag that a forgery should have had.
 */
KERNEL_INLINE uint32_t cipher_result_word(const struct cipher_job *job, struct quad tag,
                                          uint32_t index)
{
    struct quad wrong = quad_xor(tag, quad_load(job->tag));
    uint32_t word = !(wrong.word[0] | wrong.word[1] | wrong.word[2] | wrong.word[3]);

    UNROLLED
    for (uint32_t i = 0; i < 4; i++)
        if (index == i)
            word = job->decrypt ? 0 : tag.word[i];
    return word;
}

#endif
