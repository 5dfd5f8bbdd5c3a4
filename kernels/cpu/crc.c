/* CRC-32C from ISA-L, and CRC-64/NVME, which ISA-L lacks before 2.31. */
#include <isa-l/crc.h>
#include <pthread.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define CRC_DIGIT_BITS 8

#include "base/util.h"
#include "kernels/cuda/crc_table.h"
#include "kernels/digest_cpu.h"

/* A remainder is a polynomial, with the highest power in bit 0. */
struct crc {
    int bits;
    uint64_t polynomial;
    uint64_t (*add)(uint64_t remainder, const uint8_t *data, size_t length);
};

static uint64_t ones(const struct crc *crc)
{
    return UINT64_MAX >> (64 - crc->bits);
}

static uint64_t multiply(const struct crc *crc, uint64_t a, uint64_t b)
{
    uint64_t product = 0;

    for (int bit = 0; bit < crc->bits; bit++)
        product = crc_times_x(product, crc->polynomial) ^ (a & -(b >> bit & 1));
    return product;
}

static uint64_t power_of_x(const struct crc *crc, uint64_t exponent)
{
    uint64_t power = (uint64_t)1 << (crc->bits - 1);

    for (uint64_t square = power >> 1; exponent; exponent /= 2) {
        if (exponent % 2)
            power = multiply(crc, power, square);
        square = multiply(crc, square, square);
    }
    return power;
}

static uint64_t crc32c_add(uint64_t remainder, const uint8_t *data, size_t length)
{
    /* It takes the length as an int. */
    for (size_t at = 0; at < length; at += MIB)
        remainder =
            crc32_iscsi((uint8_t *)data + at, (int)min_u64(MIB, length - at), (unsigned)remainder);
    return remainder;
}

static uint64_t crc64nvme_add(uint64_t remainder, const uint8_t *data, size_t length);

static const struct crc crc32c = {32, CRC32C_POLYNOMIAL, crc32c_add};
static const struct crc crc64nvme = {64, CRC64NVME_POLYNOMIAL, crc64nvme_add};

#define FOLD_VECTORS 8
#define FOLD_BYTES (16 * FOLD_VECTORS)

static struct crc_table table;
static uint64_t fold_factors[2];

static void make_tables(void)
{
    for (uint32_t byte = 0; byte < CRC_TABLE_ENTRIES; byte++)
        crc_table_set(&table, CRC64NVME_POLYNOMIAL, byte);
    /* A carry-less product of reflected numbers comes out one power too high. */
    fold_factors[0] = power_of_x(&crc64nvme, 8 * FOLD_BYTES + 64 - 1);
    fold_factors[1] = power_of_x(&crc64nvme, 8 * FOLD_BYTES - 1);
}

static uint64_t add_by_table(uint64_t remainder, const uint8_t *data, size_t length)
{
    for (; length >= 8; data += 8, length -= 8)
        remainder = crc_add_words(&table, 64, remainder, word_load(data), word_load(data + 4));
    for (; length; length--)
        remainder = crc_add_byte(&table, 64, remainder, *data++);
    return remainder;
}

#ifdef __x86_64__
/* Folds a multiple of FOLD_BYTES into one such piece that has the same remainder. */
__attribute__((target("pclmul"))) static uint64_t add_by_folding(uint64_t remainder,
                                                                 const uint8_t *data, size_t length)
{
    __m128i factors = _mm_loadu_si128((const __m128i *)fold_factors), sums[FOLD_VECTORS];

    for (int i = 0; i < FOLD_VECTORS; i++)
        sums[i] = _mm_loadu_si128((const __m128i *)data + i);
    sums[0] ^= _mm_cvtsi64_si128((int64_t)remainder);
    for (size_t at = FOLD_BYTES; at < length; at += FOLD_BYTES) {
#pragma GCC unroll 8
        for (int i = 0; i < FOLD_VECTORS; i++)
            sums[i] = _mm_clmulepi64_si128(sums[i], factors, 0x00) ^
                      _mm_clmulepi64_si128(sums[i], factors, 0x11) ^
                      _mm_loadu_si128((const __m128i *)(data + at) + i);
    }
    return add_by_table(0, (const uint8_t *)sums, sizeof(sums));
}
#endif

static uint64_t crc64nvme_add(uint64_t remainder, const uint8_t *data, size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t folded = 0;

    pthread_once(&once, make_tables);
#ifdef __x86_64__
    if (length >= FOLD_BYTES && __builtin_cpu_supports("pclmul")) {
        folded = round_down(length, FOLD_BYTES);
        remainder = add_by_folding(remainder, data, folded);
    }
#endif
    return add_by_table(remainder, data + folded, length - folded);
}

struct crc_stream {
    const struct crc *crc;
    uint64_t remainder;
    size_t block_bytes;
    uint64_t block_factor; /* that moves a remainder past such a block */
};

static struct crc_stream stream_of(const struct crc *crc)
{
    return (struct crc_stream){.crc = crc, .remainder = ones(crc)};
}

static void *create(const struct crc *crc)
{
    struct crc_stream *stream = malloc(sizeof(*stream));

    if (stream)
        *stream = stream_of(crc);
    return stream;
}

static void update(void *context, const void *data, size_t length)
{
    struct crc_stream *stream = context;

    stream->remainder = stream->crc->add(stream->remainder, data, length);
}

static void peek(const void *context, uint8_t *digest)
{
    const struct crc_stream *stream = context;
    int bits = stream->crc->bits;

    store_le(digest, __builtin_bswap64(~stream->remainder << (64 - bits)), bits / 8);
}

/* The CRC of A and then B is A's, moved past B, plus B's. Zeros only move the remainder. */
static void add_block(void *context, const uint8_t *value, size_t length)
{
    struct crc_stream *stream = context;
    const struct crc *crc = stream->crc;
    uint64_t inversion = value ? ones(crc) : 0;

    if (stream->block_bytes != length)
        stream->block_factor = power_of_x(crc, 8 * (uint64_t)length);
    stream->block_bytes = length;
    stream->remainder =
        multiply(crc, stream->remainder ^ inversion, stream->block_factor) ^ inversion;
    if (value)
        stream->remainder ^= __builtin_bswap64(load_le(value, crc->bits / 8)) >> (64 - crc->bits);
}

static void hash(const struct crc *crc, const struct digest_piece *piece, uint8_t *out)
{
    struct crc_stream stream = stream_of(crc);

    update(&stream, piece->data, piece->length);
    peek(&stream, out);
}

static void crc32c_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    (void)state;
    hash(&crc32c, piece, out);
}

static void *crc32c_create(void)
{
    return create(&crc32c);
}

const struct digest_cpu crc32c_cpu = {crc32c_hash, crc32c_create, update, peek, free, add_block};

static void crc64nvme_hash(const struct digest_piece *piece, const uint8_t *state, uint8_t *out)
{
    (void)state;
    hash(&crc64nvme, piece, out);
}

static void *crc64nvme_create(void)
{
    return create(&crc64nvme);
}

const struct digest_cpu crc64nvme_cpu = {crc64nvme_hash, crc64nvme_create, update, peek,
                                         free,           add_block};
