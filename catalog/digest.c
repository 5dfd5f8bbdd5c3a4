#include "catalog/digest.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

static void take_values(struct stored_digest *stored, sqlite3_value *algorithm,
                        sqlite3_value *digest)
{
    const char *name = (const char *)sqlite3_value_text(algorithm);
    const void *bytes = sqlite3_value_blob(digest);
    size_t length = (size_t)sqlite3_value_bytes(digest);
    int alg = name ? digest_by_name(name, strlen(name)) : -1;

    stored->length = 0;
    if (alg < 0 || !bytes || length > sizeof stored->bytes)
        return;
    stored->alg = (enum digest_alg)alg;
    stored->length = length;
    memcpy(stored->bytes, bytes, length);
}

void stored_digest_read(struct stored_digest *stored, sqlite3_stmt *statement, int column)
{
    /* A connection has one thread, so its values need no protection. */
    take_values(stored, sqlite3_column_value(statement, column),
                sqlite3_column_value(statement, column + 1));
}

void stored_digest_set(struct stored_digest *stored, const struct catalog_location *location,
                       unsigned algs, const struct digests *digests)
{
    const struct file_secret *secret = location->keys.secret;

    if (algs & DIGEST_STRONG & ~DIGEST_CRCS)
        algs &= DIGEST_STRONG & ~DIGEST_CRCS;
    if (!algs || (location->encrypted && !secret)) {
        stored->length = 0;
        return;
    }
    if (!stored->length || !(algs & DIGEST_BIT(stored->alg)))
        stored->alg = (enum digest_alg)__builtin_ctz(algs);
    stored->length = digest_bytes(stored->alg);
    memcpy(stored->bytes + (secret ? SALT_BYTES : 0), DIGEST_OF(digests, stored->alg),
           stored->length);
    if (!secret)
        return;
    stored->length += SALT_BYTES + SEAL_MAX_BYTES;
    if (seal_wrap(secret->bookkeeping, stored->bytes, SALT_BYTES, stored->length, stored->bytes))
        stored->length = 0;
}

unsigned stored_digest_get(const struct stored_digest *stored,
                           const struct catalog_location *location, struct digests *out)
{
    const struct file_secret *secret = location->keys.secret;
    struct stored_digest copy = *stored;

    if (!copy.length ||
        copy.length != digest_bytes(copy.alg) + (secret ? SALT_BYTES + SEAL_MAX_BYTES : 0))
        return 0;
    if (secret && seal_unwrap(secret->bookkeeping, copy.bytes, SALT_BYTES, copy.length, copy.bytes))
        return 0;
    memcpy(DIGEST_OF(out, copy.alg), copy.bytes + (secret ? SALT_BYTES : 0),
           digest_bytes(copy.alg));
    return DIGEST_BIT(copy.alg);
}

static void fingerprint(sqlite3_context *context, int count, sqlite3_value **values)
{
    const struct catalog_location *location = sqlite3_user_data(context);
    const struct file_secret *secret = location->keys.secret;
    struct stored_digest stored;
    struct digests digests;
    uint8_t mac[SHA256_DIGEST_LENGTH];

    (void)count;
    take_values(&stored, values[0], values[1]);
    /* Among many files, equal values of 32 bits would pass a loss off as a move. */
    if (!stored_digest_get(&stored, location, &digests) || stored.alg == DIGEST_CRC32C)
        return;
    if (!secret)
        sqlite3_result_value(context, values[1]);
    else if (HMAC(EVP_sha256(), secret->content, sizeof secret->content,
                  DIGEST_OF(&digests, stored.alg), digest_bytes(stored.alg), mac, NULL))
        sqlite3_result_blob(context, mac, sizeof mac, SQLITE_TRANSIENT);
}

void stored_digest_define_fingerprint(struct catalog *catalog)
{
    sql_check(catalog, sqlite3_create_function(catalog->db, "fingerprint", 2,
                                               SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                               (void *)catalog->location, fingerprint, NULL, NULL));
}
