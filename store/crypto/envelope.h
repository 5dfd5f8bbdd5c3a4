/*
 * A name, a link's target or an attribute, encrypted. The id and the purpose are associated data.
 *
 *   id 8 | tag 16 | ciphertext of the text and of zeros up to a multiple of 16
 */
#ifndef SUMFS_STORE_CRYPTO_ENVELOPE_H
#define SUMFS_STORE_CRYPTO_ENVELOPE_H

#include <sys/types.h>

#include "store/crypto/siv.h"

#define ENVELOPE_ID_BYTES 8
#define ENVELOPE_HEAD_BYTES (ENVELOPE_ID_BYTES + SIV_TAG_BYTES)
#define ENVELOPE_BYTES(length) (ENVELOPE_HEAD_BYTES + ((length) + 15) / 16 * 16)

enum envelope_purpose {
    ENVELOPE_NAME = 'n',
    ENVELOPE_LINK = 'l',
    ENVELOPE_XATTR_NAME = 'a',
    ENVELOPE_XATTR = 'v',
};

/* The caller has put the id at the start of the envelope. length is not 0. */
int envelope_seal(const struct file_keys *keys, enum envelope_purpose purpose, const void *text,
                  size_t length, uint8_t *envelope);

/* Gives the text with its zeros, and returns that length; or -EBADMSG, or -EIO. */
ssize_t envelope_open(const struct file_keys *keys, enum envelope_purpose purpose,
                      const uint8_t *envelope, size_t length, void *text);

#endif
