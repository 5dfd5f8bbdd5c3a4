/* Built once for each value of LANES. With 4, the compiler's vectors are portable C. */
#include "kernels/cpu/blake3_lanes.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

#define BLAKE3_INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 16") for

typedef uint32_t blake3_word __attribute__((vector_size(4 * LANES)));

/* The lanes of two vectors in turn: those of their first halves, and of their second. */
#if LANES == 4
#define ENTRY blake3_lanes_4
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#elif LANES == 8
#include <immintrin.h>
#define ENTRY blake3_lanes_8
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define ENTRY blake3_lanes_16
#define FIRST_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define SECOND_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#endif

BLAKE3_INLINE blake3_word blake3_rotate(blake3_word word, int right_bits)
{
#if LANES == 8
    /* AVX2 cannot rotate, but it can move whole bytes. */
    if (right_bits % 8 == 0) {
        blake3_word order = {0, 4, 8, 12, 0, 4, 8, 12};

        order = order * 0x01010101U + (right_bits == 8 ? 0x00030201U : 0x01000302U);
        return (blake3_word)_mm256_shuffle_epi8((__m256i)word, (__m256i)order);
    }
#endif
    return word >> right_bits | word << (32 - right_bits);
}

#include "kernels/blake3_compress.h"

/* Interleaving the halves of a square matrix, once for each bit of its size, transposes it. */
BLAKE3_INLINE void transpose(blake3_word rows[LANES])
{
    UNROLLED_FOR (int bit = 0; bit < __builtin_ctz(LANES); bit++) {
        blake3_word mixed[LANES];

        UNROLLED_FOR (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = __builtin_shufflevector(rows[i], rows[LANES / 2 + i], FIRST_HALVES);
            mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[LANES / 2 + i], SECOND_HALVES);
        }
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}

BLAKE3_INLINE void load_block(const uint8_t *const inputs[LANES], size_t at, blake3_word m[16])
{
    UNROLLED_FOR (int first = 0; first < 16; first += LANES) {
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
            blake3_word row;

            memcpy(&row, inputs[lane] + at + 4 * first, sizeof(row));
            for (int i = 0; BYTE_ORDER != LITTLE_ENDIAN && i < LANES; i++)
                row[i] = le32toh(row[i]);
            m[first + lane] = row;
        }
        transpose(m + first);
    }
}

BLAKE3_INLINE void store_values(const blake3_word value[8], size_t count, uint8_t *out)
{
    blake3_word rows[16] = {0};

    UNROLLED_FOR (int i = 0; i < 8; i++)
        rows[i] = value[i];
    UNROLLED_FOR (int first = 0; first < 8; first += LANES) {
        transpose(rows + first);
        for (size_t lane = 0; lane < count; lane++) {
            blake3_word row = rows[first + lane];

            for (int i = 0; BYTE_ORDER != LITTLE_ENDIAN && i < LANES; i++)
                row[i] = htole32(row[i]);
            memcpy(out + lane * BLAKE3_VALUE_BYTES + 4 * first, &row,
                   min_u64(sizeof(row), BLAKE3_VALUE_BYTES));
        }
    }
}

void ENTRY(const struct blake3_nodes *nodes, uint8_t *out)
{
    bool are_chunks = !(nodes->flags & BLAKE3_PARENT);
    uint32_t flags = are_chunks ? BLAKE3_CHUNK_START : 0;
    blake3_word value[8], m[16], low, high;
    const uint8_t *inputs[LANES];

    for (size_t lane = 0; lane < LANES; lane++) {
        uint64_t counter = are_chunks ? nodes->first_chunk + lane : 0;

        inputs[lane] = nodes->input + (lane < nodes->count ? lane : 0) * nodes->length;
        low[lane] = (uint32_t)counter;
        high[lane] = (uint32_t)(counter >> 32);
    }
    blake3_start(value);
    for (uint32_t at = 0, length;; at += length, flags = 0) {
        bool is_last = nodes->length - at <= BLAKE3_BLOCK_BYTES;

        length = is_last ? nodes->length - at : BLAKE3_BLOCK_BYTES;
        if (is_last)
            flags |= nodes->flags | (are_chunks ? BLAKE3_CHUNK_END : 0);
        load_block(inputs, at, m);
        blake3_compress(value, m, low, high, length, flags);
        if (is_last)
            break;
    }
    store_values(value, nodes->count, out);
}
