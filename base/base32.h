/* Crockford's Base32, for text that people copy or that a filesystem may change the case of. */
#ifndef SUMFS_BASE_BASE32_H
#define SUMFS_BASE_BASE32_H

#include <stdint.h>
#include <sys/types.h>

#define BASE32_LENGTH(bytes) (((bytes)*8 + 4) / 5)

/* Writes lowercase digits without padding, and a NUL. Returns where that is. */
char *base32_encode(char *text, const uint8_t *bytes, size_t length);

/* Takes either case. Returns the bytes' length, or -1 unless encoding them gives this text. */
ssize_t base32_decode(uint8_t *bytes, size_t capacity, const char *text, size_t length);

#endif
