/* The digest algorithms of digest_table.h, and hashing on the CPU. */
#ifndef SUMFS_KERNELS_DIGEST_H
#define SUMFS_KERNELS_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/digest_table.h"

/* A set of algorithms is an unsigned with these bits. It also fits a uint16_t. */
#define DIGEST_BIT(alg) (1U << (alg))

/* The GPU writes a value in stores of 16 bytes. */
#define DIGEST_SLOT_BYTES(bytes) (((bytes) + 15) / 16 * 16)

/* NOLINTBEGIN(bugprone-macro-parentheses): these are fragments of lists and expressions. */
#define DIGEST_ROW_ENUM(constant, id, ...) constant = (id),
#define DIGEST_ROW_COUNT(...) +1
#define DIGEST_ROW_BIT(constant, ...) | DIGEST_BIT(constant)
#define DIGEST_ROW_VALUE(constant, id, name, bytes, ...) uint8_t of_##id[bytes];
#define DIGEST_ROW_SLOT(constant, id, name, bytes, ...) +DIGEST_SLOT_BYTES(bytes)
#define DIGEST_ROW_BEFORE(constant, id, name, bytes, ...)                                          \
    +((id) < alg ? DIGEST_SLOT_BYTES(bytes) : 0)
#define DIGEST_ROW_NAME(constant, id, name, ...) char of_##id[sizeof(name)];
/* NOLINTEND(bugprone-macro-parentheses) */

/* DIGEST_SHA1 and so on. The values are part of the stored format. */
enum digest_alg {
    DIGEST_TABLE(DIGEST_ROW_ENUM, DIGEST_ROW_ENUM)
};

#define DIGEST_ALGS (0 DIGEST_TABLE(DIGEST_ROW_COUNT, DIGEST_ROW_COUNT))

/* The strong algorithms are those that a hash job may name. They can have any ids. */
#define DIGEST_STRONG (0U DIGEST_TABLE(DIGEST_ROW_BIT, DIGEST_ROW_SKIP))
#define DIGEST_ALL (0U DIGEST_TABLE(DIGEST_ROW_BIT, DIGEST_ROW_BIT))

/* These exist only for their sizes: a union is as large as its largest member. */
union digest_any_value {
    DIGEST_TABLE(DIGEST_ROW_VALUE, DIGEST_ROW_VALUE)
};

union digest_any_name {
    DIGEST_TABLE(DIGEST_ROW_NAME, DIGEST_ROW_NAME)
};

#define DIGEST_MAX_BYTES ((int)sizeof(union digest_any_value))
#define DIGEST_NAME_BYTES sizeof(union digest_any_name) /* with the NUL */
#define DIGEST_HEX_BYTES (2 * DIGEST_MAX_BYTES + 1)

/* The values of a file's blocks can be folded into the whole file's. The others are serial. */
#define DIGEST_COMBINING (DIGEST_BIT(DIGEST_BLAKE3) | DIGEST_CRCS)
#define DIGEST_SERIAL (DIGEST_ALL & ~DIGEST_COMBINING)

/* These are no better than a block's csum at telling one content from another. */
#define DIGEST_CRCS (DIGEST_BIT(DIGEST_CRC32C) | DIGEST_BIT(DIGEST_CRC64NVME))

/* One value for each algorithm, in the byte order in which it is printed. */
struct digests {
    uint8_t bytes[0 DIGEST_TABLE(DIGEST_ROW_SLOT, DIGEST_ROW_SLOT)];
};

#ifdef __CUDACC__
__host__ __device__
#endif
    static inline size_t
    digest_offset(int alg)
{
    return 0 DIGEST_TABLE(DIGEST_ROW_BEFORE, DIGEST_ROW_BEFORE);
}

/* Points to one algorithm's value. */
#define DIGEST_OF(digests, alg) ((digests)->bytes + digest_offset(alg))

#define DIGEST_MAX_LABELS 4

/* A row of digest_table.h. Its GPU entry point is device code, which only the kernel can name. */
struct digest_descriptor {
    enum digest_alg id;
    const char *name;  /* in options, attributes and JSON */
    const char *title; /* in prose */
    size_t bytes;
    const struct digest_cpu *cpu;
    unsigned cpu_cost; /* a core's time for a byte, as a multiple of SHA-1's */

    /* Only for a strong algorithm. */
    const char *labels[DIGEST_MAX_LABELS];  /* its BSD tags and hashdeep columns, in any case */
    const char *short_answer, *long_answer; /* in hex, for the two messages of self_test.c */
};

/* Here and below, alg must be in the table. Check one from outside against DIGEST_ALL first. */
const struct digest_descriptor *digest_describe(enum digest_alg alg);
const char *digest_name(enum digest_alg alg);
size_t digest_bytes(enum digest_alg alg);

/* Returns the algorithm with exactly this lowercase name, or -EINVAL. */
int digest_by_name(const char *name, size_t length);

/* Returns the algorithm that a BSD tag or a hashdeep column names, or -EINVAL. */
int digest_by_label(const char *label, size_t length);

/* A list of algorithms for a message. */
struct digest_list {
    char text[DIGEST_ALGS * 24];
};

/* By id, with "and" or "or" before the last: "sha1, md5 or sha256". Returns list->text. */
const char *digest_list_names(struct digest_list *list, unsigned algs, const char *conjunction);

/* The same in alphabetical order, for prose: "MD5, SHA-1 and SHA-256". */
const char *digest_list_titles(struct digest_list *list, unsigned algs, const char *conjunction);

/* Writes lowercase hex and a NUL. */
void digest_hex(const struct digests *digests, enum digest_alg alg, char hex[DIGEST_HEX_BYTES]);

/* The same in base64, as object stores show it. That is never longer. */
void digest_base64(const struct digests *digests, enum digest_alg alg, char text[DIGEST_HEX_BYTES]);

void digests_copy(struct digests *to, const struct digests *from, unsigned algs);

/* Returns those of algs whose values differ. */
unsigned digests_differ(const struct digests *a, const struct digests *b, unsigned algs);

/* Sets the values of algs in out, and leaves the others. */
void digests_compute(unsigned algs, const void *data, size_t length, struct digests *out);

/*
 * The same for the block of a file that starts at this position, as a table holds them. That is
 * its digest, but for BLAKE3 it is the chaining value of its subtree.
 */
void digests_compute_block(unsigned algs, const void *data, size_t length, uint64_t position,
                           struct digests *out);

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

/* The digests of a file of two blocks or more, made from the values of its blocks in order. */
struct digest_fold;

/* algs are within DIGEST_COMBINING. Returns NULL when out of memory. */
struct digest_fold *digest_fold_new(unsigned algs);

/* NULL values stand for zeros. For BLAKE3, all but the last have one length, a power of two. */
void digest_fold_add(struct digest_fold *fold, const struct digests *values, size_t length);

void digest_fold_peek(const struct digest_fold *fold, struct digests *out);

/* Accepts NULL. */
void digest_fold_free(struct digest_fold *fold);

#endif
