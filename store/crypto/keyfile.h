/* A volume's key slots, which are kept in two copies. Failures are logged. */
#ifndef SUMFS_STORE_CRYPTO_KEYFILE_H
#define SUMFS_STORE_CRYPTO_KEYFILE_H

#include "store/crypto/slot.h"
#include "store/volume.h"

#define KEYFILE_MAX_SLOTS 32

/* Of the slot that init makes. */
#define KEYFILE_FIRST_LABEL "default"

struct key_slots {
    unsigned count;
    struct key_slot at[KEYFILE_MAX_SLOTS];
};

/* The two copies. They differ after damage, and after a change that was interrupted. */
struct keyfile {
    struct key_slots slots; /* the copy to go by: the first that is whole, or that was unlocked */
    struct key_slots other; /* empty if it is the same, or of no use */
    unsigned opened;        /* the slot that was unlocked */
};

/* Whether a directory shows any sign of being an encrypted volume, even if its key is gone. */
bool keyfile_expected(int root_fd);

/* Whether such a volume hides its names. It logs nothing. */
bool keyfile_hides_names(const struct volume *volume);

/* Warns if the copies differ, and fails if neither is whole. */
int keyfile_read(const struct volume *volume, struct keyfile *file);

/* The same, and sets volume->key. It asks for the passphrase only once it could use one. */
int keyfile_unlock(struct volume *volume, const struct passphrase_source *source,
                   struct keyfile *file);

/* These two return the slot, or -ENOENT without logging. The second also sets master. */
int keyfile_find_label(const struct key_slots *slots, const char *label);
int keyfile_find_passphrase(const struct key_slots *slots, const struct passphrase *passphrase,
                            struct master_key *master);

/* Makes a new master key, and stores it. */
int keyfile_create(struct volume *volume, const struct passphrase *passphrase, bool hides_names);

/* Replaces one copy, then the other. So all the old slots work, or all the new ones, or both. */
int keyfile_store(const struct volume *volume, const struct key_slots *slots);

#endif
