/*
 * SHA-1, MD5 and SHA-2, from OpenSSL. EVP hides the chaining words, which a state needs, so these
 * use the older structures. Both run the same code.
 */
#include <endian.h>
#include <openssl/md5.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kernels/digest_cpu.h"

#define MAX_CHAINING_WORDS 8

/* Where an OpenSSL context keeps what is carried from one piece to the next. */
struct chaining_fields {
    bool big_endian;
    uint32_t *words[MAX_CHAINING_WORDS + 1]; /* ends with NULL */
    uint32_t *low_bits, *high_bits;
};

static void load_state(const struct chaining_fields *fields, const uint8_t *state,
                       uint64_t prior_bytes)
{
    for (size_t i = 0; fields->words[i]; i++) {
        uint32_t word;

        memcpy(&word, state + i * sizeof(word), sizeof(word));
        *fields->words[i] = fields->big_endian ? be32toh(word) : le32toh(word);
    }
    *fields->low_bits = (uint32_t)(prior_bytes * 8);
    *fields->high_bits = (uint32_t)(prior_bytes * 8 >> 32);
}

static void save_state(const struct chaining_fields *fields, uint8_t *state)
{
    for (size_t i = 0; fields->words[i]; i++) {
        uint32_t word = *fields->words[i];

        word = fields->big_endian ? htobe32(word) : htole32(word);
        memcpy(state + i * sizeof(word), &word, sizeof(word));
    }
}

/* The context has just been initialised, and fields point into it. */
static void hash_piece(const struct digest_cpu *cpu, void *context,
                       const struct chaining_fields *fields, const struct digest_piece *piece,
                       const uint8_t *state, uint8_t *out)
{
    if (state)
        load_state(fields, state, piece->prior_bytes);
    cpu->update(context, piece->data, piece->length);
    if (piece->more)
        save_state(fields, out);
    else
        cpu->peek(context, out);
}

static void sha1_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    SHA_CTX context;
    const struct chaining_fields fields = {
        .big_endian = true,
        .words = {&context.h0, &context.h1, &context.h2, &context.h3, &context.h4},
        .low_bits = &context.Nl,
        .high_bits = &context.Nh,
    };

    SHA1_Init(&context);
    hash_piece(&sha1_cpu, &context, &fields, piece, state, out);
}

static void *sha1_create(void)
{
    SHA_CTX *context = malloc(sizeof(*context));

    if (context)
        SHA1_Init(context);
    return context;
}

static void sha1_update(void *context, const void *data, size_t length)
{
    SHA1_Update(context, data, length);
}

static void sha1_peek(const void *context, uint8_t *digest)
{
    SHA_CTX copy = *(const SHA_CTX *)context;

    SHA1_Final(digest, &copy);
}

const struct digest_cpu sha1_cpu = {sha1_hash, sha1_create, sha1_update, sha1_peek, free, NULL};

static void md5_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    MD5_CTX context;
    const struct chaining_fields fields = {
        .big_endian = false,
        .words = {&context.A, &context.B, &context.C, &context.D},
        .low_bits = &context.Nl,
        .high_bits = &context.Nh,
    };

    MD5_Init(&context);
    hash_piece(&md5_cpu, &context, &fields, piece, state, out);
}

static void *md5_create(void)
{
    MD5_CTX *context = malloc(sizeof(*context));

    if (context)
        MD5_Init(context);
    return context;
}

static void md5_update(void *context, const void *data, size_t length)
{
    MD5_Update(context, data, length);
}

static void md5_peek(const void *context, uint8_t *digest)
{
    MD5_CTX copy = *(const MD5_CTX *)context;

    MD5_Final(digest, &copy);
}

const struct digest_cpu md5_cpu = {md5_hash, md5_create, md5_update, md5_peek, free, NULL};

static void sha256_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    SHA256_CTX context;
    uint32_t *h = context.h;
    const struct chaining_fields fields = {
        .big_endian = true,
        .words = {h, h + 1, h + 2, h + 3, h + 4, h + 5, h + 6, h + 7},
        .low_bits = &context.Nl,
        .high_bits = &context.Nh,
    };

    SHA256_Init(&context);
    hash_piece(&sha256_cpu, &context, &fields, piece, state, out);
}

static void *sha256_create(void)
{
    SHA256_CTX *context = malloc(sizeof(*context));

    if (context)
        SHA256_Init(context);
    return context;
}

static void sha256_update(void *context, const void *data, size_t length)
{
    SHA256_Update(context, data, length);
}

static void sha256_peek(const void *context, uint8_t *digest)
{
    SHA256_CTX copy = *(const SHA256_CTX *)context;

    SHA256_Final(digest, &copy);
}

const struct digest_cpu sha256_cpu = {sha256_hash, sha256_create, sha256_update,
                                      sha256_peek, free,          NULL};

static void sha512_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    SHA512_CTX context;

    SHA512_Init(&context);
    for (size_t i = 0; state && i < ARRAY_LENGTH(context.h); i++)
        context.h[i] = __builtin_bswap64(load_le(state + 8 * i, 8));
    context.Nl = piece->prior_bytes * 8;
    SHA512_Update(&context, piece->data, piece->length);
    for (size_t i = 0; piece->more && i < ARRAY_LENGTH(context.h); i++)
        store_le(out + 8 * i, __builtin_bswap64(context.h[i]), 8);
    if (!piece->more)
        SHA512_Final(out, &context);
}

static void *sha512_create(void)
{
    SHA512_CTX *context = malloc(sizeof(*context));

    if (context)
        SHA512_Init(context);
    return context;
}

static void sha512_update(void *context, const void *data, size_t length)
{
    SHA512_Update(context, data, length);
}

static void sha512_peek(const void *context, uint8_t *digest)
{
    SHA512_CTX copy = *(const SHA512_CTX *)context;

    SHA512_Final(digest, &copy);
}

const struct digest_cpu sha512_cpu = {sha512_hash, sha512_create, sha512_update,
                                      sha512_peek, free,          NULL};
