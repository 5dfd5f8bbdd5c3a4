/* AES-256-SIV (RFC 5297), through OpenSSL. Equal input gives equal output. */
#ifndef SUMFS_STORE_CRYPTO_SIV_H
#define SUMFS_STORE_CRYPTO_SIV_H

#include "store/crypto/keys.h"

#define SIV_TAG_BYTES 16

/* Neither the associated data nor the text may be empty. in and out do not overlap. */
struct siv_message {
    const struct file_secret *key; /* all 64 bytes of it */
    const void *aad;
    size_t aad_bytes;
    const void *in;
    void *out;
    size_t length;
};

/* As keys_check_algorithms. */
int siv_check_algorithm(const char *volume_path);

/* Returns 0 or -EIO. */
int siv_encrypt(const struct siv_message *message, uint8_t tag[SIV_TAG_BYTES]);

/* Returns 0, -EBADMSG or -EIO. */
int siv_decrypt(const struct siv_message *message, const uint8_t tag[SIV_TAG_BYTES]);

#endif
