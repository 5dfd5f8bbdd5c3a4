#include "kernels/digest.h"

#include <assert.h>
#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "kernels/digest_cpu.h"

_Static_assert(DIGEST_ALL + 1 == DIGEST_BIT(DIGEST_ALGS), "ids count up from 0, each used once");
_Static_assert(DIGEST_ALL <= UINT16_MAX, "a set of algorithms fits a uint16_t");

#define ROW(constant, number, text, size, entry, ...)                                              \
    [constant] = {.id = (constant), .name = (text), .bytes = (size), .cpu = &(entry), __VA_ARGS__},
#define ROW_WITH_GPU(constant, number, text, size, entry, gpu, ...)                                \
    ROW(constant, number, text, size, entry, __VA_ARGS__)

static const struct digest_descriptor descriptors[DIGEST_ALGS] = {DIGEST_TABLE(ROW_WITH_GPU, ROW)};

struct digest_stream {
    const struct digest_descriptor *descriptor;
    void *context;
};

const struct digest_descriptor *digest_describe(enum digest_alg alg)
{
    assert((unsigned)alg < DIGEST_ALGS);
    return &descriptors[alg];
}

const char *digest_name(enum digest_alg alg)
{
    return digest_describe(alg)->name;
}

size_t digest_bytes(enum digest_alg alg)
{
    return digest_describe(alg)->bytes;
}

int digest_by_name(const char *name, size_t length)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (strlen(digest_name(alg)) == length && memcmp(digest_name(alg), name, length) == 0)
            return alg;
    return -EINVAL;
}

int digest_by_label(const char *label, size_t length)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++) {
        const char *const *labels = descriptors[alg].labels;

        for (size_t i = 0; i < DIGEST_MAX_LABELS && labels[i]; i++)
            if (strlen(labels[i]) == length && strncasecmp(labels[i], label, length) == 0)
                return alg;
    }
    return -EINVAL;
}

static const char *join(struct digest_list *list, const char *const *words, size_t count,
                        const char *conjunction)
{
    list->text[0] = '\0';
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(list->text), room = sizeof(list->text) - used;

        if (i && i + 1 == count)
            snprintf(list->text + used, room, " %s %s", conjunction, words[i]);
        else
            snprintf(list->text + used, room, "%s%s", i ? ", " : "", words[i]);
    }
    return list->text;
}

const char *digest_list_names(struct digest_list *list, unsigned algs, const char *conjunction)
{
    const char *names[DIGEST_ALGS];
    size_t count = 0;

    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            names[count++] = descriptors[alg].name;
    return join(list, names, count, conjunction);
}

static int compare_strings(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const char *digest_list_titles(struct digest_list *list, unsigned algs, const char *conjunction)
{
    const char *titles[DIGEST_ALGS];
    size_t count = 0;

    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            titles[count++] = descriptors[alg].title;
    qsort((void *)titles, count, sizeof(*titles), compare_strings);
    return join(list, titles, count, conjunction);
}

void digest_hex(const struct digests *digests, enum digest_alg alg, char hex[DIGEST_HEX_BYTES])
{
    text_hex(hex, DIGEST_OF(digests, alg), digest_bytes(alg));
}

void digest_base64(const struct digests *digests, enum digest_alg alg, char text[DIGEST_HEX_BYTES])
{
    EVP_EncodeBlock((unsigned char *)text, DIGEST_OF(digests, alg), (int)digest_bytes(alg));
}

void digests_copy(struct digests *to, const struct digests *from, unsigned algs)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            memmove(DIGEST_OF(to, alg), DIGEST_OF(from, alg), digest_bytes(alg));
}

unsigned digests_differ(const struct digests *a, const struct digests *b, unsigned algs)
{
    unsigned differ = 0;

    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if ((algs & DIGEST_BIT(alg)) &&
            memcmp(DIGEST_OF(a, alg), DIGEST_OF(b, alg), digest_bytes(alg)) != 0)
            differ |= DIGEST_BIT(alg);
    return differ;
}

struct digest_stream *digest_stream_new(enum digest_alg alg)
{
    struct digest_stream *stream = malloc(sizeof(*stream));

    if (!stream)
        return NULL;
    stream->descriptor = digest_describe(alg);
    stream->context = stream->descriptor->cpu->create();
    if (!stream->context) {
        free(stream);
        return NULL;
    }
    return stream;
}

void digest_stream_update(struct digest_stream *stream, const void *data, size_t length)
{
    stream->descriptor->cpu->update(stream->context, data, length);
}

void digest_stream_peek(const struct digest_stream *stream, struct digests *out)
{
    stream->descriptor->cpu->peek(stream->context, DIGEST_OF(out, stream->descriptor->id));
}

void digest_stream_free(struct digest_stream *stream)
{
    if (stream)
        stream->descriptor->cpu->destroy(stream->context);
    free(stream);
}

void digest_piece_run(unsigned algs, const struct digest_piece *piece, struct digests *out)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            descriptors[alg].cpu->hash(piece,
                                       piece->prior_bytes ? DIGEST_OF(piece->state, alg) : NULL,
                                       DIGEST_OF(out, alg));
}

void digests_compute(unsigned algs, const void *data, size_t length, struct digests *out)
{
    digest_piece_run(algs, &(struct digest_piece){.data = data, .length = length}, out);
}

void digests_compute_block(unsigned algs, const void *data, size_t length, uint64_t position,
                           struct digests *out)
{
    struct digest_piece piece = {data, length, .is_block = true, .position = position};

    digest_piece_run(algs, &piece, out);
}

struct digest_fold {
    void *contexts[DIGEST_ALGS]; /* NULL for the other algorithms */
};

struct digest_fold *digest_fold_new(unsigned algs)
{
    struct digest_fold *fold = calloc(1, sizeof(*fold));

    for (int alg = 0; fold && alg < DIGEST_ALGS; alg++)
        if ((algs & DIGEST_BIT(alg)) && !(fold->contexts[alg] = descriptors[alg].cpu->create())) {
            digest_fold_free(fold);
            return NULL;
        }
    return fold;
}

void digest_fold_add(struct digest_fold *fold, const struct digests *values, size_t length)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (fold->contexts[alg])
            descriptors[alg].cpu->add_block(fold->contexts[alg],
                                            values ? DIGEST_OF(values, alg) : NULL, length);
}

void digest_fold_peek(const struct digest_fold *fold, struct digests *out)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (fold->contexts[alg])
            descriptors[alg].cpu->peek(fold->contexts[alg], DIGEST_OF(out, alg));
}

void digest_fold_free(struct digest_fold *fold)
{
    for (int alg = 0; fold && alg < DIGEST_ALGS; alg++)
        if (fold->contexts[alg])
            descriptors[alg].cpu->destroy(fold->contexts[alg]);
    free(fold);
}
