/* A key slot: the master key, wrapped under one passphrase or recovery key. No I/O. */
#ifndef SUMFS_STORE_CRYPTO_SLOT_H
#define SUMFS_STORE_CRYPTO_SLOT_H

#include "store/crypto/keys.h"

#define SLOT_LABEL_MAX_BYTES 64

/* By itself, that is a key file of version 1. */
#define WRAPPED_KEY_BYTES 108

struct key_slot {
    char label[SLOT_LABEL_MAX_BYTES + 1];
    bool is_recovery;
    uint8_t wrapped[WRAPPED_KEY_BYTES];
};

/* Returns what is wrong with the wrapped key, in words that follow a file's name, or NULL. */
const char *slot_problem(const struct key_slot *slot);

/* It is authenticated with the key, so nobody can have a volume store its names in the clear. */
bool slot_hides_names(const struct key_slot *slot);

/* Sets wrapped, with a new salt. These two log every failure but a wrong passphrase. */
int slot_wrap(struct key_slot *slot, const struct master_key *master, bool hides_names,
              const struct passphrase *passphrase);

/* Gives -EBADMSG for a wrong passphrase. */
int slot_unwrap(const struct key_slot *slot, const struct passphrase *passphrase,
                struct master_key *out);

/* A random recovery key, in groups for copying by hand. */
int slot_new_recovery_key(struct passphrase *out);

#endif
