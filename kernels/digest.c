#include "kernels/digest.h"

#include <endian.h>
#include <errno.h>
#include <openssl/md5.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "base/text.h"
#include "kernels/digest_piece.h"

static const struct {
    const char *name;
    size_t bytes;
} algorithms[DIGEST_ALGS] = {
    [DIGEST_SHA1] = {"sha1", SHA_DIGEST_LENGTH},
    [DIGEST_MD5] = {"md5", MD5_DIGEST_LENGTH},
    [DIGEST_SHA256] = {"sha256", SHA256_DIGEST_LENGTH},
    [DIGEST_XXH3] = {"xxh3", sizeof(XXH64_hash_t)},
};

/* EVP hides the chaining words, so these are OpenSSL's older structures. Both run the same code. */
struct digest_stream {
    enum digest_alg alg;
    union {
        SHA_CTX sha1;
        MD5_CTX md5;
        SHA256_CTX sha256;
        XXH3_state_t *xxh3;
    };
};

const char *digest_name(enum digest_alg alg)
{
    return algorithms[alg].name;
}

size_t digest_bytes(enum digest_alg alg)
{
    return algorithms[alg].bytes;
}

int digest_by_name(const char *name, size_t length)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (strlen(digest_name(alg)) == length && memcmp(digest_name(alg), name, length) == 0)
            return alg;
    return -EINVAL;
}

void digest_hex(const struct digests *digests, enum digest_alg alg, char hex[DIGEST_HEX_BYTES])
{
    text_hex(hex, digests->of[alg], digest_bytes(alg));
}

void digests_copy(struct digests *to, const struct digests *from, unsigned algs)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            memmove(to->of[alg], from->of[alg], digest_bytes(alg));
}

unsigned digests_differ(const struct digests *a, const struct digests *b, unsigned algs)
{
    unsigned differ = 0;

    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if ((algs & DIGEST_BIT(alg)) && memcmp(a->of[alg], b->of[alg], digest_bytes(alg)) != 0)
            differ |= DIGEST_BIT(alg);
    return differ;
}

uint64_t digest_xxh3(const void *data, size_t length, uint64_t seed)
{
    return seed ? XXH3_64bits_withSeed(data, length, seed) : XXH3_64bits(data, length);
}

static void set_xxh3(struct digests *out, uint64_t value)
{
    uint64_t printed = htobe64(value);

    memcpy(out->of[DIGEST_XXH3], &printed, sizeof(printed));
}

/* For DIGEST_XXH3, the caller has allocated the state. */
static void stream_start(struct digest_stream *stream, enum digest_alg alg)
{
    stream->alg = alg;
    switch (alg) {
    case DIGEST_SHA1:
        SHA1_Init(&stream->sha1);
        break;
    case DIGEST_MD5:
        MD5_Init(&stream->md5);
        break;
    case DIGEST_SHA256:
        SHA256_Init(&stream->sha256);
        break;
    case DIGEST_XXH3:
        XXH3_64bits_reset(stream->xxh3);
        break;
    }
}

struct digest_stream *digest_stream_new(enum digest_alg alg)
{
    struct digest_stream *stream = malloc(sizeof(*stream));

    if (!stream)
        return NULL;
    if (alg == DIGEST_XXH3 && !(stream->xxh3 = XXH3_createState())) {
        free(stream);
        return NULL;
    }
    stream_start(stream, alg);
    return stream;
}

void digest_stream_update(struct digest_stream *stream, const void *data, size_t length)
{
    switch (stream->alg) {
    case DIGEST_SHA1:
        SHA1_Update(&stream->sha1, data, length);
        break;
    case DIGEST_MD5:
        MD5_Update(&stream->md5, data, length);
        break;
    case DIGEST_SHA256:
        SHA256_Update(&stream->sha256, data, length);
        break;
    case DIGEST_XXH3:
        XXH3_64bits_update(stream->xxh3, data, length);
        break;
    }
}

void digest_stream_peek(const struct digest_stream *stream, struct digests *out)
{
    struct digest_stream copy = *stream;

    switch (copy.alg) {
    case DIGEST_SHA1:
        SHA1_Final(out->of[DIGEST_SHA1], &copy.sha1);
        break;
    case DIGEST_MD5:
        MD5_Final(out->of[DIGEST_MD5], &copy.md5);
        break;
    case DIGEST_SHA256:
        SHA256_Final(out->of[DIGEST_SHA256], &copy.sha256);
        break;
    case DIGEST_XXH3:
        set_xxh3(out, XXH3_64bits_digest(copy.xxh3));
        break;
    }
}

void digest_stream_free(struct digest_stream *stream)
{
    if (stream && stream->alg == DIGEST_XXH3)
        XXH3_freeState(stream->xxh3);
    free(stream);
}

/* Where OpenSSL keeps what is carried from one piece to the next. */
struct chain {
    size_t count;
    uint32_t *words[DIGEST_MAX_BYTES / sizeof(uint32_t)];
    uint32_t *low_bits, *high_bits;
};

static struct chain stream_chain(struct digest_stream *stream)
{
    SHA_CTX *sha1 = &stream->sha1;
    MD5_CTX *md5 = &stream->md5;
    uint32_t *h = stream->sha256.h;

    if (stream->alg == DIGEST_SHA1)
        return (struct chain){
            5, {&sha1->h0, &sha1->h1, &sha1->h2, &sha1->h3, &sha1->h4}, &sha1->Nl, &sha1->Nh};
    if (stream->alg == DIGEST_MD5)
        return (struct chain){4, {&md5->A, &md5->B, &md5->C, &md5->D}, &md5->Nl, &md5->Nh};
    return (struct chain){8,
                          {h, h + 1, h + 2, h + 3, h + 4, h + 5, h + 6, h + 7},
                          &stream->sha256.Nl,
                          &stream->sha256.Nh};
}

static void stream_load(struct digest_stream *stream, const uint8_t *state, uint64_t prior_bytes)
{
    struct chain chain = stream_chain(stream);

    for (size_t i = 0; i < chain.count; i++) {
        uint32_t word;

        memcpy(&word, state + i * sizeof(word), sizeof(word));
        *chain.words[i] = stream->alg == DIGEST_MD5 ? le32toh(word) : be32toh(word);
    }
    *chain.low_bits = (uint32_t)(prior_bytes * 8);
    *chain.high_bits = (uint32_t)(prior_bytes * 8 >> 32);
}

static void stream_save(struct digest_stream *stream, uint8_t *state)
{
    struct chain chain = stream_chain(stream);

    for (size_t i = 0; i < chain.count; i++) {
        uint32_t word = *chain.words[i];

        word = stream->alg == DIGEST_MD5 ? htole32(word) : htobe32(word);
        memcpy(state + i * sizeof(word), &word, sizeof(word));
    }
}

void digest_piece_run(enum digest_alg alg, const struct digest_piece *piece, struct digests *out)
{
    struct digest_stream stream = {0};

    stream_start(&stream, alg);
    if (piece->prior_bytes)
        stream_load(&stream, piece->state->of[alg], piece->prior_bytes);
    digest_stream_update(&stream, piece->data, piece->length);
    if (piece->more)
        stream_save(&stream, out->of[alg]);
    else
        digest_stream_peek(&stream, out);
}

void digests_compute(unsigned algs, const void *data, size_t length, struct digests *out)
{
    struct digest_piece whole = {.data = data, .length = length};

    for (int alg = 0; alg < DIGEST_STRONG_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            digest_piece_run(alg, &whole, out);
    if (algs & DIGEST_BIT(DIGEST_XXH3))
        set_xxh3(out, digest_xxh3(data, length, 0));
}
