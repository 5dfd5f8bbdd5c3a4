/* AES-256-GCM on the CPU, through OpenSSL. */
#ifndef SUMFS_KERNELS_GCM_H
#define SUMFS_KERNELS_GCM_H

#include <stddef.h>
#include <stdint.h>

#define GCM_KEY_BYTES 32
#define GCM_NONCE_BYTES 12
#define GCM_TAG_BYTES 16

/* An expanded key, for one thread and a run of messages. */
struct gcm;

/* in and out are the same or do not overlap. */
struct gcm_message {
    const uint8_t *nonce;
    const uint8_t *aad;
    size_t aad_bytes;
    const uint8_t *in;
    uint8_t *out;
    size_t length;
};

/* Returns NULL when OpenSSL fails. */
struct gcm *gcm_new(const uint8_t key[GCM_KEY_BYTES]);

/* Costs less than a new one. Returns 0 or -EIO. */
int gcm_set_key(struct gcm *gcm, const uint8_t key[GCM_KEY_BYTES]);

/* Wipes the key. Accepts NULL. */
void gcm_free(struct gcm *gcm);

/* Returns 0, or -EIO when OpenSSL fails. */
int gcm_encrypt(struct gcm *gcm, const struct gcm_message *message, uint8_t tag[GCM_TAG_BYTES]);

/* Returns 0, -EBADMSG for a wrong tag (out then holds nothing usable), or -EIO. */
int gcm_decrypt(struct gcm *gcm, const struct gcm_message *message,
                const uint8_t tag[GCM_TAG_BYTES]);

#endif
