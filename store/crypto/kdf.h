/* HKDF-Expand with SHA-256. Every key here is uniform, so none needs the extract step. */
#ifndef SUMFS_STORE_CRYPTO_KDF_H
#define SUMFS_STORE_CRYPTO_KDF_H

#include "kernels/gcm.h"

#define KDF_MAX_CONTEXT_BYTES 16

/* One key and label, for one thread and any number of derivations. */
struct kdf;

/* Returns NULL when OpenSSL fails. The label is a constant of up to 32 letters. */
struct kdf *kdf_new(const uint8_t key[GCM_KEY_BYTES], const char *label);

/* Wipes the key. Accepts NULL. */
void kdf_free(struct kdf *kdf);

/* The info is the label and then the context. Returns 0, or -EIO, also for a NULL kdf. */
int kdf_expand(struct kdf *kdf, const uint8_t *context, size_t context_bytes, void *out,
               size_t out_bytes);

#endif
