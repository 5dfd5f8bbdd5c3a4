#include "store/crypto/keys.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "base/util.h"
#include "store/crypto/kdf.h"

/* The keys of 32,768 files in use, in a quarter of the usual RLIMIT_MEMLOCK. */
#define SECURE_HEAP_BYTES (2 * MIB)

#define FILE_KEYS_LABEL "sumfs 1 file keys"

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void start_heap(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    /* Containers often allow only 64 KiB, which is no reason to deny people their files. */
    if (CRYPTO_secure_malloc_init(SECURE_HEAP_BYTES, sizeof(struct file_secret)) != 1)
        log_warning("cannot lock keys in memory, so they may reach swap; raise `ulimit -l`");
}

void *secret_new(size_t bytes)
{
    pthread_once(&once, start_heap);

    /* Without its own heap, OpenSSL would use the ordinary one, and wipe nothing. */
    void *secret = CRYPTO_secure_malloc_initialized() ? OPENSSL_secure_zalloc(bytes) : NULL;
    if (!secret)
        log_error("out of memory for keys; too many files may be open");
    return secret;
}

void secret_free(void *secret)
{
    OPENSSL_secure_free(secret);
}

int keys_random(void *bytes, size_t length)
{
    return RAND_bytes(bytes, (int)length) == 1 ? 0 : -EIO;
}

static int expand(struct file_secret *secret, const struct master_key *master, const uint8_t *id)
{
    struct kdf *kdf = kdf_new(master->bytes, FILE_KEYS_LABEL);
    int error = kdf_expand(kdf, id, FILE_ID_BYTES, secret, sizeof(*secret));

    kdf_free(kdf);
    return error;
}

static bool has_cipher(const uint8_t *key)
{
    uint8_t nonce[GCM_NONCE_BYTES] = {0}, tag[GCM_TAG_BYTES], byte = 0;
    struct gcm_message message = {.nonce = nonce, .in = &byte, .out = &byte, .length = 1};
    struct gcm *gcm = gcm_new(key);
    bool works =
        gcm && gcm_encrypt(gcm, &message, tag) == 0 && gcm_decrypt(gcm, &message, tag) == 0;

    gcm_free(gcm);
    return works;
}

int keys_check_algorithms(const char *volume_path)
{
    /* First, so that the state of OpenSSL's random generator comes from the locked heap too. */
    struct file_secret *scratch = secret_new(sizeof(*scratch));
    const struct master_key zeros = {0};
    uint8_t id[FILE_ID_BYTES] = {0};
    const char *missing = NULL;

    if (!scratch)
        return -ENOMEM;
    if (!has_cipher(zeros.bytes))
        missing = "AES-256-GCM";
    else if (expand(scratch, &zeros, id) < 0)
        missing = "HKDF with SHA-256";
    else if (keys_random(id, sizeof(id)) < 0)
        missing = "random bytes";
    secret_free(scratch);
    if (missing)
        log_error("%s: OpenSSL does not provide %s, which encryption needs; check openssl.cnf "
                  "and $OPENSSL_CONF",
                  volume_path, missing);
    return missing ? -ENOTSUP : 0;
}

int keys_derive(struct file_keys *keys, const struct master_key *master, const uint8_t *id)
{
    struct file_keys derived = {.secret = secret_new(sizeof(struct file_secret)), .master = master};
    int error = derived.secret ? 0 : -ENOMEM;

    if (id)
        memcpy(derived.id, id, FILE_ID_BYTES);
    else if (!error)
        error = keys_random(derived.id, FILE_ID_BYTES);
    if (!error)
        error = expand(derived.secret, master, derived.id);
    keys_clear(error ? &derived : keys);
    if (!error)
        *keys = derived;
    return error;
}

void keys_clear(struct file_keys *keys)
{
    secret_free(keys->secret);
    keys->secret = NULL;
}

int page_keys_select(struct page_keys *keys, const uint8_t *page_id)
{
    if (keys->is_set && memcmp(keys->id, page_id, FILE_ID_BYTES) == 0)
        return 0;
    if (!keys->kdf)
        keys->kdf = kdf_new(keys->master->bytes, FILE_KEYS_LABEL);
    memcpy(keys->id, page_id, FILE_ID_BYTES);
    keys->is_set = kdf_expand(keys->kdf, page_id, FILE_ID_BYTES, keys->key, GCM_KEY_BYTES) == 0;
    return keys->is_set ? 1 : -EIO;
}

void page_keys_clear(struct page_keys *keys)
{
    kdf_free(keys->kdf);
    OPENSSL_cleanse(keys, sizeof(*keys));
}
