/* BLAKE3 on the CPU. No packaged library gives the chaining value of a subtree. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kernels/cpu/blake3_lanes.h"
#include "kernels/digest_cpu.h"

/* So many values are merged level by level, which keeps the lanes full. */
#define GROUP_VALUES 64
#define GROUP_BYTES (GROUP_VALUES * BLAKE3_CHUNK_BYTES)
#define MAX_DEPTH 48

/* A narrow vector is faster for few nodes. Returns how many of them it has done. */
static size_t run_lanes(const struct blake3_nodes *nodes, uint8_t *out)
{
    void (*run)(const struct blake3_nodes *, uint8_t *) = blake3_lanes_4;
    struct blake3_nodes some = *nodes;
    size_t lanes = 4;

#ifdef __x86_64__
    if (nodes->count > 8 && __builtin_cpu_supports("avx512f"))
        run = blake3_lanes_16, lanes = 16;
    else if (__builtin_cpu_supports("avx2"))
        run = blake3_lanes_8, lanes = 8;
#endif
    some.count = min_u64(some.count, lanes);
    run(&some, out);
    return some.count;
}

static void run_nodes(struct blake3_nodes nodes, uint8_t *out)
{
    while (nodes.count) {
        size_t done = run_lanes(&nodes, out);

        nodes.input += done * nodes.length;
        nodes.count -= done;
        nodes.first_chunk += done;
        out += done * BLAKE3_VALUE_BYTES;
    }
}

/* Merges the values of neighbouring subtrees into the first. An odd one moves up as it is. */
static void merge(uint8_t (*values)[BLAKE3_VALUE_BYTES], size_t count, uint32_t root_flag)
{
    for (; count > 1; count = (count + 1) / 2) {
        uint32_t flags = BLAKE3_PARENT | (count == 2 ? root_flag : 0);

        run_nodes((struct blake3_nodes){values[0], count / 2, BLAKE3_BLOCK_BYTES, flags, 0},
                  values[0]);
        if (count % 2)
            memcpy(values[count / 2], values[count - 1], BLAKE3_VALUE_BYTES);
    }
}

/* The value of up to GROUP_BYTES. */
static void hash_group(const uint8_t *data, size_t length, uint64_t position, uint32_t root_flag,
                       uint8_t *out)
{
    uint8_t values[GROUP_VALUES][BLAKE3_VALUE_BYTES];
    uint64_t first = position / BLAKE3_CHUNK_BYTES;
    size_t count = length / BLAKE3_CHUNK_BYTES, rest = length % BLAKE3_CHUNK_BYTES;
    uint32_t flags = length <= BLAKE3_CHUNK_BYTES ? root_flag : 0;

    run_nodes((struct blake3_nodes){data, count, BLAKE3_CHUNK_BYTES, flags, first}, values[0]);
    if (rest || !length) {
        uint8_t padded[BLAKE3_CHUNK_BYTES] = {0};

        if (rest)
            memcpy(padded, data + length - rest, rest);
        run_nodes((struct blake3_nodes){padded, 1, (uint32_t)rest, flags, first + count},
                  values[count]);
        count++;
    }
    merge(values, count, root_flag);
    memcpy(out, values[0], BLAKE3_VALUE_BYTES);
}

/* Subtrees in order, of one size but for the last. Until another comes, any may be below the root.
 */
struct tree {
    uint8_t recent[GROUP_VALUES][BLAKE3_VALUE_BYTES];
    uint8_t stack[MAX_DEPTH][BLAKE3_VALUE_BYTES];
    size_t recent_count, depth;
    uint64_t groups;
};

static void tree_add(struct tree *tree, const uint8_t *value)
{
    if (tree->recent_count == GROUP_VALUES) {
        merge(tree->recent, GROUP_VALUES, 0);
        memcpy(tree->stack[tree->depth++], tree->recent[0], BLAKE3_VALUE_BYTES);
        for (uint64_t groups = ++tree->groups; groups % 2 == 0; groups /= 2)
            merge(&tree->stack[--tree->depth - 1], 2, 0);
        tree->recent_count = 0;
    }
    memcpy(tree->recent[tree->recent_count++], value, BLAKE3_VALUE_BYTES);
}

/* Spoils the tree, which has two subtrees or more. */
static void tree_end(struct tree *tree, uint32_t root_flag, uint8_t *out)
{
    merge(tree->recent, tree->recent_count, tree->depth ? 0 : root_flag);
    memcpy(tree->stack[tree->depth], tree->recent[0], BLAKE3_VALUE_BYTES);
    while (tree->depth--)
        merge(&tree->stack[tree->depth], 2, tree->depth ? 0 : root_flag);
    memcpy(out, tree->stack[0], BLAKE3_VALUE_BYTES);
}

static void tree_add_group(struct tree *tree, const uint8_t *data, size_t length, uint64_t position)
{
    uint8_t value[BLAKE3_VALUE_BYTES];

    hash_group(data, length, position, 0, value);
    tree_add(tree, value);
}

/* A NULL data stands for zeros. */
static void hash_subtree(const uint8_t *data, size_t length, uint64_t position, uint32_t root_flag,
                         uint8_t *out)
{
    static uint8_t zeros[GROUP_BYTES]; /* not const, so that it takes no space in the program */

    if (length <= GROUP_BYTES) {
        hash_group(data ? data : zeros, length, position, root_flag, out);
        return;
    }

    struct tree tree = {0};
    for (size_t at = 0; at < length; at += GROUP_BYTES)
        tree_add_group(&tree, data ? data + at : zeros, min_u64(GROUP_BYTES, length - at),
                       position + at);
    tree_end(&tree, root_flag, out);
}

static void blake3_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    (void)state;
    hash_subtree(piece->data, piece->length, piece->is_block ? piece->position : 0,
                 piece->is_block ? 0 : BLAKE3_ROOT, out);
}

struct blake3_stream {
    struct tree tree;
    uint64_t tree_bytes;
    size_t held_bytes; /* the last group, which may turn out to be the root */
    uint8_t held[GROUP_BYTES];
};

static void *blake3_create(void)
{
    struct blake3_stream *stream = malloc(sizeof(*stream));

    if (stream)
        memset(stream, 0, offsetof(struct blake3_stream, held));
    return stream;
}

static void blake3_update(void *context, const void *data, size_t length)
{
    struct blake3_stream *stream = context;

    for (size_t at = 0, taken; at < length; at += taken) {
        if (stream->held_bytes == GROUP_BYTES) {
            tree_add_group(&stream->tree, stream->held, GROUP_BYTES, stream->tree_bytes);
            stream->tree_bytes += GROUP_BYTES;
            stream->held_bytes = 0;
        }
        taken = min_u64(length - at, GROUP_BYTES - stream->held_bytes);
        memcpy(stream->held + stream->held_bytes, (const uint8_t *)data + at, taken);
        stream->held_bytes += taken;
    }
}

static void blake3_add_block(void *context, const uint8_t *value, size_t length)
{
    struct blake3_stream *stream = context;
    uint8_t of_zeros[BLAKE3_VALUE_BYTES];

    /* A chunk's value depends on its position, so there is no short cut for a hole. */
    if (!value)
        hash_subtree(NULL, length, stream->tree_bytes, 0, of_zeros);
    tree_add(&stream->tree, value ? value : of_zeros);
    stream->tree_bytes += length;
}

static void blake3_peek(const void *context, uint8_t *digest)
{
    const struct blake3_stream *stream = context;

    if (!stream->tree_bytes) {
        hash_group(stream->held, stream->held_bytes, 0, BLAKE3_ROOT, digest);
        return;
    }

    struct tree tree = stream->tree;
    if (stream->held_bytes)
        tree_add_group(&tree, stream->held, stream->held_bytes, stream->tree_bytes);
    tree_end(&tree, BLAKE3_ROOT, digest);
}

const struct digest_cpu blake3_cpu = {blake3_hash, blake3_create, blake3_update,
                                      blake3_peek, free,          blake3_add_block};
