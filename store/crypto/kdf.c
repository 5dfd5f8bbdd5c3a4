#include "store/crypto/kdf.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <stdlib.h>
#include <string.h>

struct kdf {
    EVP_KDF_CTX *context;
    size_t label_bytes;
    char info[32 + KDF_MAX_CONTEXT_BYTES];
};

struct kdf *kdf_new(const uint8_t key[GCM_KEY_BYTES], const char *label)
{
    int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
    char digest[] = "SHA256";
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_int(OSSL_KDF_PARAM_MODE, &mode),
        OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, sizeof(digest) - 1),
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, (void *)key, GCM_KEY_BYTES),
        OSSL_PARAM_END,
    };
    struct kdf *kdf = malloc(sizeof(*kdf));

    if (!kdf)
        return NULL;
    kdf->label_bytes = (size_t)(stpcpy(kdf->info, label) - kdf->info);

    EVP_KDF *hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    kdf->context = EVP_KDF_CTX_new(hkdf);
    EVP_KDF_free(hkdf);
    if (kdf->context && EVP_KDF_CTX_set_params(kdf->context, parameters) == 1)
        return kdf;
    kdf_free(kdf);
    return NULL;
}

void kdf_free(struct kdf *kdf)
{
    if (kdf)
        EVP_KDF_CTX_free(kdf->context);
    free(kdf);
}

int kdf_expand(struct kdf *kdf, const uint8_t *context, size_t context_bytes, void *out,
               size_t out_bytes)
{
    if (!kdf)
        return -EIO;

    OSSL_PARAM info[] = {
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, kdf->info, kdf->label_bytes + context_bytes),
        OSSL_PARAM_END,
    };
    memcpy(kdf->info + kdf->label_bytes, context, context_bytes);
    return EVP_KDF_derive(kdf->context, out, out_bytes, info) == 1 ? 0 : -EIO;
}
