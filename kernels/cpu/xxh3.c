/* 64-bit XXH3, from xxHash. */
#include <endian.h>
#include <string.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "kernels/digest_cpu.h"

uint64_t digest_xxh3(const void *data, size_t length, uint64_t seed)
{
    return seed ? XXH3_64bits_withSeed(data, length, seed) : XXH3_64bits(data, length);
}

static void store_digest(uint8_t *digest, uint64_t value)
{
    uint64_t printed = htobe64(value);

    memcpy(digest, &printed, sizeof(printed));
}

static void xxh3_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    (void)state;
    store_digest(out, digest_xxh3(piece->data, piece->length, 0));
}

static void *xxh3_create(void)
{
    XXH3_state_t *context = XXH3_createState();

    if (context)
        XXH3_64bits_reset(context);
    return context;
}

static void xxh3_update(void *context, const void *data, size_t length)
{
    XXH3_64bits_update(context, data, length);
}

static void xxh3_peek(const void *context, uint8_t *digest)
{
    store_digest(digest, XXH3_64bits_digest(context));
}

static void xxh3_destroy(void *context)
{
    XXH3_freeState(context);
}

const struct digest_cpu xxh3_cpu = {xxh3_hash, xxh3_create,  xxh3_update,
                                    xxh3_peek, xxh3_destroy, NULL};
