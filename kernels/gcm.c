#include "kernels/gcm.h"

#include <errno.h>
#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct gcm {
    EVP_CIPHER_CTX *context;
};

/* Looking a cipher up takes a lock and costs more than a page, so it is done once. */
static EVP_CIPHER *cipher;
static pthread_once_t cipher_once = PTHREAD_ONCE_INIT;

static void fetch_cipher(void)
{
    cipher = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
}

struct gcm *gcm_new(const uint8_t key[GCM_KEY_BYTES])
{
    pthread_once(&cipher_once, fetch_cipher);

    struct gcm *gcm = cipher ? malloc(sizeof(*gcm)) : NULL;
    if (!gcm)
        return NULL;
    /* GCM runs AES forwards in both directions, so one key schedule serves both. */
    gcm->context = EVP_CIPHER_CTX_new();
    if (!gcm->context || !EVP_EncryptInit_ex2(gcm->context, cipher, key, NULL, NULL)) {
        gcm_free(gcm);
        return NULL;
    }
    return gcm;
}

int gcm_set_key(struct gcm *gcm, const uint8_t key[GCM_KEY_BYTES])
{
    return EVP_EncryptInit_ex2(gcm->context, NULL, key, NULL, NULL) ? 0 : -EIO;
}

void gcm_free(struct gcm *gcm)
{
    if (gcm)
        EVP_CIPHER_CTX_free(gcm->context);
    free(gcm);
}

static bool feed(struct gcm *gcm, uint8_t *out, const uint8_t *in, size_t length)
{
    int written;

    return !length ||
           (length <= INT_MAX && EVP_CipherUpdate(gcm->context, out, &written, in, (int)length));
}

static bool transform(struct gcm *gcm, const struct gcm_message *message, bool encrypt)
{
    return EVP_CipherInit_ex2(gcm->context, NULL, NULL, message->nonce, encrypt, NULL) &&
           feed(gcm, NULL, message->aad, message->aad_bytes) &&
           feed(gcm, message->out, message->in, message->length);
}

static bool finish(struct gcm *gcm)
{
    uint8_t nothing[1];
    int written;

    return EVP_CipherFinal_ex(gcm->context, nothing, &written) > 0;
}

int gcm_encrypt(struct gcm *gcm, const struct gcm_message *message, uint8_t tag[GCM_TAG_BYTES])
{
    OSSL_PARAM wanted[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, GCM_TAG_BYTES),
        OSSL_PARAM_END,
    };

    if (!transform(gcm, message, true) || !finish(gcm) ||
        !EVP_CIPHER_CTX_get_params(gcm->context, wanted))
        return -EIO;
    return 0;
}

int gcm_decrypt(struct gcm *gcm, const struct gcm_message *message,
                const uint8_t tag[GCM_TAG_BYTES])
{
    const OSSL_PARAM expected[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (void *)tag, GCM_TAG_BYTES),
        OSSL_PARAM_END,
    };

    if (!transform(gcm, message, false) || !EVP_CIPHER_CTX_set_params(gcm->context, expected))
        return -EIO;
    if (finish(gcm))
        return 0;
    /* Under a wrong nonce or tag this may still be plaintext, which nobody has vouched for. */
    if (message->length)
        memset(message->out, 0, message->length);
    return -EBADMSG;
}
