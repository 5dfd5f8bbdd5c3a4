/* BLAKE3 and the CRCs as they are defined: recursively and bit by bit, with no thought of speed. */
#include <string.h>

#include "base/bytes.h"
#include "tests/unit/oracle.h"

enum {
    CHUNK_START = 1,
    CHUNK_END = 2,
    PARENT = 4,
    ROOT = 8,
};

static const uint32_t initial[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                    0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

static uint32_t rotated(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

static void mix(uint32_t *v, const uint8_t at[4], uint32_t x, uint32_t y)
{
    for (int half = 0; half < 2; half++) {
        v[at[0]] += v[at[1]] + (half ? y : x);
        v[at[3]] = rotated(v[at[3]] ^ v[at[0]], half ? 8 : 16);
        v[at[2]] += v[at[3]];
        v[at[1]] = rotated(v[at[1]] ^ v[at[2]], half ? 7 : 12);
    }
}

static void compress(uint32_t value[8], const uint8_t *data, size_t length, uint64_t counter,
                     uint32_t flags)
{
    static const uint8_t order[16] = {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8};
    static const uint8_t quads[8][4] = {{0, 4, 8, 12},  {1, 5, 9, 13},  {2, 6, 10, 14},
                                        {3, 7, 11, 15}, {0, 5, 10, 15}, {1, 6, 11, 12},
                                        {2, 7, 8, 13},  {3, 4, 9, 14}};
    uint32_t v[16] = {[12] = (uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)length, flags};
    uint32_t words[16] = {0}, before[16];

    memcpy(v, value, 32);
    memcpy(v + 8, initial, 16);
    for (size_t i = 0; i < length; i++)
        words[i / 4] |= (uint32_t)data[i] << 8 * (i % 4);
    for (int round = 0; round < 7; round++) {
        for (size_t i = 0; i < 8; i++)
            mix(v, quads[i], words[2 * i], words[2 * i + 1]);
        memcpy(before, words, sizeof(before));
        for (int i = 0; i < 16; i++)
            words[i] = before[order[i]];
    }
    for (int i = 0; i < 8; i++)
        value[i] = v[i] ^ v[i + 8];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void oracle_blake3(const uint8_t *data, size_t length, uint64_t position, bool is_root,
                   uint8_t *out)
{
    uint32_t value[8], root = is_root ? ROOT : 0;
    uint8_t children[64];
    size_t left = 1024, at = 0;

    memcpy(value, initial, sizeof(value));
    if (length > left) {
        while (2 * left < length)
            left *= 2;
        oracle_blake3(data, left, position, false, children);
        oracle_blake3(data + left, length - left, position + left, false, children + 32);
        compress(value, children, sizeof(children), 0, PARENT | root);
    } else {
        for (; length - at > 64; at += 64)
            compress(value, data + at, 64, position / 1024, at ? 0 : CHUNK_START);
        compress(value, data + at, length - at, position / 1024,
                 (at ? 0 : CHUNK_START) | CHUNK_END | root);
    }
    for (size_t i = 0; i < 8; i++)
        store_le(out + 4 * i, value[i], 4);
}

void oracle_crc(enum digest_alg alg, const uint8_t *data, size_t length, uint8_t *out)
{
    bool is_short = alg == DIGEST_CRC32C;
    uint64_t polynomial = is_short ? 0x82f63b78 : 0x9a6c9329ac4bc9b5;
    uint64_t remainder = is_short ? UINT32_MAX : UINT64_MAX;

    for (size_t i = 0; i < length; i++) {
        remainder ^= data[i];
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (polynomial & -(remainder & 1));
    }
    for (int i = is_short ? 4 : 8; i--; remainder >>= 8)
        out[i] = (uint8_t)~remainder;
}
