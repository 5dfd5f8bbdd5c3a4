/*
 * A batch: bytes and jobs in, results out. The CPU and the GPU give the same results for it.
 *
 * Cipher jobs run first, from input to output. Hash jobs run after them, on either area. Of the
 * parity jobs, all that encode run before any that fetches. A run changes neither input nor jobs,
 * so a failed run can be repeated elsewhere, though without the accumulators of the device.
 */
#ifndef SUMFS_KERNELS_BATCH_H
#define SUMFS_KERNELS_BATCH_H

#include "kernels/digest.h"
#include "kernels/erasure.h"
#include "kernels/gcm.h"

/* Every job's offsets are multiples of this, so that the GPU can use its widest loads. */
#define BATCH_ALIGN 16

/*
 * The message goes on in a later job. length is a multiple of 128; the result is the state. Only
 * for serial algorithms.
 */
#define HASH_MORE 1U
/* The bytes are in the output area, where cipher jobs put them. */
#define HASH_OUTPUT 2U
/* The message is the block of a file at `position`; see digests_compute_block. */
#define HASH_BLOCK 4U
/* The same as the job before it, so that a device gives two answers. The CPU copies the first. */
#define HASH_REPEAT 8U

/* The longest message of a job that names BLAKE3. */
#define HASH_TREE_MAX_BYTES (1U << 20)

struct hash_job {
    uint64_t offset;
    uint64_t prior_bytes; /* hashed by earlier jobs; when not 0, state is the last one's result */
    uint64_t position;
    uint32_t length;
    uint16_t algs; /* within DIGEST_STRONG, or the run fails; other results are unspecified */
    uint16_t flags;
    struct digests state;
};

#define CIPHER_MAX_AAD_BYTES 32
#define CIPHER_MAX_BYTES 4080

struct cipher_job {
    uint32_t input_offset;
    uint32_t output_offset;
    uint32_t length; /* any, up to CIPHER_MAX_BYTES */
    uint16_t aad_bytes;
    uint16_t decrypt;
    uint8_t key[GCM_KEY_BYTES];
    uint8_t aad[CIPHER_MAX_AAD_BYTES];
    uint8_t tag[GCM_TAG_BYTES]; /* the expected one, when decrypting */
    uint8_t nonce[GCM_NONCE_BYTES];
    uint32_t padding; /* to a multiple of BATCH_ALIGN */
};

struct cipher_result {
    uint8_t tag[GCM_TAG_BYTES]; /* when encrypting */
    uint32_t authentic;         /* when decrypting: 1, or 0 and the output is unspecified */
};

enum parity_job_kind {
    PARITY_NOTHING,
    /* Adds count shards of input, from data shard number first on, into the accumulators. */
    PARITY_ENCODE,
    /* Moves count accumulators, from parity shard number first on, to shards, and zeroes them. */
    PARITY_FETCH,
    /* As erasure_decode, from input to shards. */
    PARITY_DECODE,
};

struct parity_job {
    uint64_t accumulator_offset; /* of the code's first parity shard; a multiple of SHARD_BYTES */
    uint32_t input_offset;
    uint32_t shards_offset;
    uint32_t kind;
    uint32_t first, count;
    struct erasure_code code;
    struct erasures erasures;
};

/* Memory on the device that outlasts a batch. Batches that run at once may add to one shard. */
struct device_accumulators;

struct batch_size {
    size_t input_bytes;
    size_t output_bytes;
    size_t hash_jobs;
    size_t cipher_jobs;
    size_t parity_jobs;
    size_t shard_bytes;
};

struct batch {
    struct batch_size capacity;
    struct batch_size used;
    bool fetch_output; /* without it, a device need not bring the output area back */
    struct device_accumulators *accumulators; /* for jobs that encode or fetch */

    uint8_t *input;
    uint8_t *output;
    struct hash_job *hash_jobs;
    struct digests *hash_results;
    struct cipher_job *cipher_jobs;
    struct cipher_result *cipher_results;
    struct parity_job *parity_jobs;
    uint8_t *shards; /* what parity jobs give back */

    /* One mapping holds all the arrays, so that a device pins it in one call. */
    void *memory;
    size_t memory_bytes;
};

/*
 * Maps an empty batch; its memory is resident only once touched. Cipher jobs hold keys, so their
 * array is locked in memory and left out of core dumps. Returns 0 or a negative errno.
 */
int batch_init(struct batch *batch, const struct batch_size *capacity);

/* Empties the batch, and wipes the keys of its cipher jobs. */
void batch_reset(struct batch *batch);

/*
 * Copies data into the input area for a device to fetch. It bypasses the CPU's cache, which spares
 * reading the area before it is overwritten. offset is a multiple of BATCH_ALIGN.
 */
void batch_stream_in(struct batch *batch, size_t offset, const void *data, size_t length);

/* Copies input, jobs and counts into an empty batch of the same capacity. */
void batch_copy_work(struct batch *to, const struct batch *from);

/* Accepts a zeroed batch. */
void batch_destroy(struct batch *batch);

/* The algorithms of all hash jobs together. */
unsigned batch_hash_algs(const struct batch *batch);

/* Whether a job encodes or fetches. */
bool batch_uses_accumulators(const struct batch *batch);

/*
 * Runs the batch in the calling thread, but for the jobs that use accumulators. Returns 0, -EINVAL
 * when a hash job names an algorithm outside DIGEST_STRONG, -EIO when OpenSSL fails, or the error
 * of erasure_decode.
 */
int batch_run_cpu(struct batch *batch);

#endif
