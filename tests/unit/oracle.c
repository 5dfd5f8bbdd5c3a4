#include "tests/unit/oracle.h"

#include <isa-l/erasure_code.h>
#include <openssl/evp.h>

#include "tests/unit/unit.h"

void oracle_digests(unsigned algs, const void *data, size_t length, struct digests *out)
{
    const EVP_MD *types[DIGEST_ALGS] = {[DIGEST_SHA1] = EVP_sha1(),
                                        [DIGEST_MD5] = EVP_md5(),
                                        [DIGEST_SHA256] = EVP_sha256(),
                                        [DIGEST_SHA512] = EVP_sha512()};

    for (int alg = 0; alg < DIGEST_ALGS; alg++) {
        if (!(algs & DIGEST_STRONG & DIGEST_BIT(alg)))
            continue;
        if (alg == DIGEST_BLAKE3)
            oracle_blake3(data, length, 0, true, DIGEST_OF(out, alg));
        else if (DIGEST_BIT(alg) & DIGEST_CRCS)
            oracle_crc(alg, data, length, DIGEST_OF(out, alg));
        else
            assert_true(EVP_Digest(data, length, DIGEST_OF(out, alg), NULL, types[alg], NULL));
    }
}

void oracle_encrypt(const struct cipher_job *job, const uint8_t *in, uint8_t *out,
                    uint8_t tag[GCM_TAG_BYTES])
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int written;

    assert_true(EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), NULL, job->key, job->nonce));
    assert_true(EVP_EncryptUpdate(context, NULL, &written, job->aad, job->aad_bytes));
    assert_true(EVP_EncryptUpdate(context, out, &written, in, (int)job->length));
    assert_true(EVP_EncryptFinal_ex(context, out, &written));
    assert_true(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, GCM_TAG_BYTES, tag));
    EVP_CIPHER_CTX_free(context);
}

void oracle_encode(const struct erasure_code *code, uint32_t count, const uint8_t *data,
                   uint8_t *parity)
{
    static uint8_t zeros[SHARD_BYTES], matrix[ERASURE_MAX_COLUMNS * ERASURE_MAX_COLUMNS];
    static uint8_t tables[ERASURE_MAX_COLUMNS * ERASURE_MAX_ROWS * 32];
    uint8_t *sources[ERASURE_MAX_COLUMNS], *targets[ERASURE_MAX_ROWS];
    int columns = code->data_columns, rows = code->parity_rows;

    gf_gen_cauchy1_matrix(matrix, columns + rows, columns);
    ec_init_tables(columns, rows, matrix + columns * columns, tables);
    for (size_t stripe = 0; stripe < code->stripes; stripe++) {
        for (size_t column = 0; column < code->data_columns; column++) {
            size_t shard = column * code->stripes + stripe;

            sources[column] = shard < count ? (uint8_t *)data + shard * SHARD_BYTES : zeros;
        }
        for (size_t row = 0; row < code->parity_rows; row++)
            targets[row] = parity + (row * code->stripes + stripe) * SHARD_BYTES;
        ec_encode_data(SHARD_BYTES, columns, rows, tables, sources, targets);
    }
}
