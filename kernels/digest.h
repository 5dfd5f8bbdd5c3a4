/* The digest algorithms, and hashing on the CPU through OpenSSL and xxHash. */
#ifndef SUMFS_KERNELS_DIGEST_H
#define SUMFS_KERNELS_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values are part of the stored format. The first DIGEST_STRONG_ALGS run on the GPU too. */
enum digest_alg {
    DIGEST_SHA1,
    DIGEST_MD5,
    DIGEST_SHA256,
    DIGEST_XXH3,
};

#define DIGEST_ALGS 4
#define DIGEST_STRONG_ALGS 3

/* A set of algorithms is an unsigned with these bits. */
#define DIGEST_BIT(alg) (1U << (alg))
#define DIGEST_STRONG 7U
#define DIGEST_ALL 15U

#define DIGEST_MAX_BYTES 32
#define DIGEST_HEX_BYTES (2 * DIGEST_MAX_BYTES + 1)

/* One value for each algorithm, in the byte order that sha1sum and xxhsum print. */
struct digests {
    uint8_t of[DIGEST_ALGS][DIGEST_MAX_BYTES];
};

const char *digest_name(enum digest_alg alg);
size_t digest_bytes(enum digest_alg alg);

/* Returns the algorithm with exactly this lowercase name, or -EINVAL. */
int digest_by_name(const char *name, size_t length);

/* Writes lowercase hex and a NUL. */
void digest_hex(const struct digests *digests, enum digest_alg alg, char hex[DIGEST_HEX_BYTES]);

void digests_copy(struct digests *to, const struct digests *from, unsigned algs);

/* Returns those of algs whose values differ. */
unsigned digests_differ(const struct digests *a, const struct digests *b, unsigned algs);

/* Sets the values of algs in out, and leaves the others. */
void digests_compute(unsigned algs, const void *data, size_t length, struct digests *out);

/* 64-bit XXH3 with the widest vector unit that the CPU has. Seed 0 is what xxhsum -H3 prints. */
uint64_t digest_xxh3(const void *data, size_t length, uint64_t seed);

/* A running digest of one algorithm, fed in pieces of any length. */
struct digest_stream;

/* Returns NULL when out of memory. */
struct digest_stream *digest_stream_new(enum digest_alg alg);
void digest_stream_update(struct digest_stream *stream, const void *data, size_t length);

/* Sets the stream's value in out to the digest of the bytes so far. The stream can go on. */
void digest_stream_peek(const struct digest_stream *stream, struct digests *out);

/* Accepts NULL. */
void digest_stream_free(struct digest_stream *stream);

#endif
