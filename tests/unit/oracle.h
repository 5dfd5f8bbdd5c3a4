/* Right answers from OpenSSL, ISA-L and definitions, by way of none of the code under test. */
#ifndef SUMFS_TESTS_UNIT_ORACLE_H
#define SUMFS_TESTS_UNIT_ORACLE_H

#include "kernels/batch.h"

/* Sets the values of the strong algorithms among algs. */
void oracle_digests(unsigned algs, const void *data, size_t length, struct digests *out);

/* Unless it is the root, this is the chaining value of the subtree at that position. */
void oracle_blake3(const uint8_t *data, size_t length, uint64_t position, bool is_root,
                   uint8_t *out);
void oracle_crc(enum digest_alg alg, const uint8_t *data, size_t length, uint8_t *out);

/* Encrypts job->length bytes with the job's key, nonce and associated data. */
void oracle_encrypt(const struct cipher_job *job, const uint8_t *in, uint8_t *out,
                    uint8_t tag[GCM_TAG_BYTES]);

/* Sets all of the parity. Of the code's data, count shards are given, and the rest is zeros. */
void oracle_encode(const struct erasure_code *code, uint32_t count, const uint8_t *data,
                   uint8_t *parity);

#endif
