/*
 * The wrapping of all bookkeeping: a checksum, and with a key, encryption under it. The checksum
 * tells damage from a wrong key or an unknown version.
 *
 *   without a key:  head | body                          | checksum
 *   with one:       head | encrypted body | nonce | tag  | checksum
 */
#ifndef SUMFS_STORE_CRYPTO_SEAL_H
#define SUMFS_STORE_CRYPTO_SEAL_H

#include <stdbool.h>

#include "store/crypto/keys.h"

#define SEAL_CHECKSUM_BYTES 8
#define SEAL_MAX_BYTES (GCM_NONCE_BYTES + GCM_TAG_BYTES + SEAL_CHECKSUM_BYTES)

/* What the wrapping adds after the body. */
static inline size_t seal_bytes(const uint8_t *key)
{
    return key ? SEAL_MAX_BYTES : SEAL_CHECKSUM_BYTES;
}

/*
 * Works in place. length counts everything, the wrapping too. The head is authenticated. salt is
 * the place for one in the head, which is filled if there is a key. With NULL, key is used as it
 * is.
 */
int seal_wrap(const uint8_t *key, uint8_t *bytes, size_t head_bytes, size_t length, uint8_t *salt);

bool seal_is_intact(const uint8_t *bytes, size_t length);

/* Decrypts the body in place. Returns 0, -EBADMSG, or -EIO. */
int seal_unwrap(const uint8_t *key, uint8_t *bytes, size_t head_bytes, size_t length,
                const uint8_t *salt);

#endif
