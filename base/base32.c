#include "base/base32.h"

#include <ctype.h>
#include <string.h>

static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";

char *base32_encode(char *text, const uint8_t *bytes, size_t length)
{
    unsigned held = 0, bits = 0;

    for (size_t i = 0; i < length; i++) {
        held = held << 8 | bytes[i];
        for (bits += 8; bits >= 5; bits -= 5)
            *text++ = digits[held >> (bits - 5) & 31];
    }
    if (bits)
        *text++ = digits[held << (5 - bits) & 31];
    *text = '\0';
    return text;
}

ssize_t base32_decode(uint8_t *bytes, size_t capacity, const char *text, size_t length)
{
    unsigned held = 0, bits = 0;
    size_t count = 0;

    if (length * 5 / 8 > capacity)
        return -1;
    for (size_t i = 0; i < length; i++) {
        const char *digit = text[i] ? strchr(digits, tolower((unsigned char)text[i])) : NULL;

        if (!digit)
            return -1;
        held = held << 5 | (unsigned)(digit - digits);
        if ((bits += 5) >= 8)
            bytes[count++] = (uint8_t)(held >> (bits -= 8));
    }
    return bits < 5 && held % (1U << bits) == 0 ? (ssize_t)count : -1;
}
