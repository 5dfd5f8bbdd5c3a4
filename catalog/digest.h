/* A file's digest as the catalogue holds it: sealed, if the volume is encrypted. */
#ifndef SUMFS_CATALOG_DIGEST_H
#define SUMFS_CATALOG_DIGEST_H

#include "catalog/sql.h"
#include "kernels/digest.h"
#include "store/crypto/seal.h"

struct stored_digest {
    enum digest_alg alg;
    size_t length; /* 0 if there is none */
    uint8_t bytes[SALT_BYTES + DIGEST_MAX_BYTES + SEAL_MAX_BYTES];
};

/* The two parameters for the columns algorithm and digest. */
#define SQL_DIGEST(digest)                                                                         \
    SQL_TEXT((digest)->length ? digest_name((digest)->alg) : NULL),                                \
        SQL_BLOB((digest)->bytes, (digest)->length)

/* Reads those two columns, of which this is the first. */
void stored_digest_read(struct stored_digest *stored, sqlite3_stmt *statement, int column);

/* Stores one of algs: a strong one if it can, and then the one that was there. */
void stored_digest_set(struct stored_digest *stored, const struct catalog_location *location,
                       unsigned algs, const struct digests *digests);

/* Sets the value in out, and returns its algorithm's bit. Returns 0 if there is none to be had. */
unsigned stored_digest_get(const struct stored_digest *stored,
                           const struct catalog_location *location, struct digests *out);

/*
 * Defines fingerprint(algorithm, digest) in SQL. Equal digests have equal fingerprints, however
 * they were sealed, and a fingerprint in a temporary file tells nothing without the key.
 */
void stored_digest_define_fingerprint(struct catalog *catalog);

#endif
