#include "store/crypto/siv.h"

#include <errno.h>
#include <openssl/evp.h>
#include <pthread.h>

#include "base/log.h"

static EVP_CIPHER *cipher;
static pthread_once_t cipher_once = PTHREAD_ONCE_INIT;

static void fetch_cipher(void)
{
    cipher = EVP_CIPHER_fetch(NULL, "AES-256-SIV", NULL);
}

int siv_check_algorithm(const char *volume_path)
{
    pthread_once(&cipher_once, fetch_cipher);
    if (!cipher)
        log_error("%s: OpenSSL does not provide AES-256-SIV, which hidden names need; check "
                  "openssl.cnf and $OPENSSL_CONF",
                  volume_path);
    return cipher ? 0 : -ENOTSUP;
}

/* A context of OpenSSL's is good for one message. */
static int transform(const struct siv_message *message, uint8_t *tag, bool encrypt)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int error = -EIO, written;

    pthread_once(&cipher_once, fetch_cipher);
    if (context && cipher &&
        EVP_CipherInit_ex2(context, cipher, (const uint8_t *)message->key, NULL, encrypt, NULL) &&
        (encrypt || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, SIV_TAG_BYTES, tag) > 0) &&
        EVP_CipherUpdate(context, NULL, &written, message->aad, (int)message->aad_bytes)) {
        bool done =
            EVP_CipherUpdate(context, message->out, &written, message->in, (int)message->length) &&
            EVP_CipherFinal_ex(context, message->out, &written) &&
            (!encrypt ||
             EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, SIV_TAG_BYTES, tag) > 0);

        error = done ? 0 : encrypt ? -EIO : -EBADMSG;
    }
    EVP_CIPHER_CTX_free(context);
    return error;
}

int siv_encrypt(const struct siv_message *message, uint8_t tag[SIV_TAG_BYTES])
{
    return transform(message, tag, true);
}

int siv_decrypt(const struct siv_message *message, const uint8_t tag[SIV_TAG_BYTES])
{
    return transform(message, (uint8_t *)tag, false);
}
