#include "store/crypto/seal.h"

#include <errno.h>
#include <openssl/crypto.h>

#include "base/util.h"
#include "kernels/digest.h"
#include "store/crypto/kdf.h"

#define SUBKEY_LABEL "sumfs 2 seal"

static struct gcm *salted_gcm(const uint8_t *key, const uint8_t *salt)
{
    if (!salt)
        return gcm_new(key);

    struct kdf *kdf = kdf_new(key, SUBKEY_LABEL);
    uint8_t subkey[GCM_KEY_BYTES];
    struct gcm *gcm =
        kdf_expand(kdf, salt, SALT_BYTES, subkey, sizeof(subkey)) ? NULL : gcm_new(subkey);

    OPENSSL_cleanse(subkey, sizeof(subkey));
    kdf_free(kdf);
    return gcm;
}

/* Frees gcm, which may be NULL. */
static int crypt_body(struct gcm *gcm, uint8_t *bytes, size_t head_bytes, size_t length,
                      bool encrypt)
{
    uint8_t *nonce = bytes + length - SEAL_MAX_BYTES;
    uint8_t *tag = nonce + GCM_NONCE_BYTES;
    struct gcm_message message = {
        .nonce = nonce,
        .aad = bytes,
        .aad_bytes = head_bytes,
        .in = bytes + head_bytes,
        .out = bytes + head_bytes,
        .length = length - head_bytes - SEAL_MAX_BYTES,
    };
    int error = -EIO;

    if (gcm && !encrypt)
        error = gcm_decrypt(gcm, &message, tag);
    else if (gcm && keys_random(nonce, GCM_NONCE_BYTES) == 0)
        error = gcm_encrypt(gcm, &message, tag);
    gcm_free(gcm);
    return error;
}

int seal_wrap(const uint8_t *key, uint8_t *bytes, size_t head_bytes, size_t length, uint8_t *salt)
{
    size_t summed = length - SEAL_CHECKSUM_BYTES;
    int error = key && salt ? keys_random(salt, SALT_BYTES) : 0;

    if (key && !error)
        error = crypt_body(salted_gcm(key, salt), bytes, head_bytes, length, true);
    if (!error)
        store_le(bytes + summed, digest_xxh3(bytes, summed, 0), SEAL_CHECKSUM_BYTES);
    return error;
}

bool seal_is_intact(const uint8_t *bytes, size_t length)
{
    size_t summed = length - SEAL_CHECKSUM_BYTES;

    return length > SEAL_CHECKSUM_BYTES &&
           load_le(bytes + summed, SEAL_CHECKSUM_BYTES) == digest_xxh3(bytes, summed, 0);
}

int seal_unwrap(const uint8_t *key, uint8_t *bytes, size_t head_bytes, size_t length,
                const uint8_t *salt)
{
    if (length < head_bytes + seal_bytes(key) || !seal_is_intact(bytes, length))
        return -EBADMSG;
    return key ? crypt_body(salted_gcm(key, salt), bytes, head_bytes, length, false) : 0;
}
