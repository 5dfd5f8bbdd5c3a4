/* What passwd and key share: a volume's slots, held while they are changed. Failures are logged. */
#ifndef SUMFS_CLI_KEY_CHANGE_H
#define SUMFS_CLI_KEY_CHANGE_H

#include "store/crypto/keyfile.h"

struct key_change {
    struct volume *volume;
    struct keyfile file;
    struct passphrase *fresh; /* room for the new passphrase */
};

/* Opens an encrypted volume's root without its key. */
int key_volume_open(struct volume **out, const char *path, enum volume_use use);

/* Locks the volume, and then unlocks its key. key_change_end follows even a failure. */
int key_change_begin(struct key_change *change, const char *path, const char *passfile);

/* Gives a slot the fresh passphrase. The slot after the last is a new one. */
int key_change_set(struct key_change *change, unsigned index);

int key_change_store(const struct key_change *change);
void key_change_end(struct key_change *change);

#endif
