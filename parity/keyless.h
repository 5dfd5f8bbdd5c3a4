/*
 * Checking and healing an encrypted file without its key, by the checks that its parity holds of
 * the cipher pages. Only the stamp in the record's head says that they are checks of these pages.
 */
#ifndef SUMFS_PARITY_KEYLESS_H
#define SUMFS_PARITY_KEYLESS_H

#include "base/cancel.h"
#include "base/ranges.h"
#include "batch/batcher.h"
#include "store/stat_overlay.h"
#include "store/volume.h"

struct keyless_request {
    struct volume *volume;
    struct batcher *batcher;
    struct inode inode;
    int copy_fd; /* of a backup of the backing file, or negative */
    bool heals, cached;
    const struct cancel *cancel;
};

struct keyless_result {
    bool unchecked;    /* some or all of it has no current parity */
    bool may_be_newer; /* it has pages that look written since its parity, and is left alone */
    bool parity_damaged;
    bool unreadable;
    struct ranges damage; /* of the content, as it was found */
    bool repairable;      /* all of it; with heals, it has been */
    bool used_copy;
    uint64_t bytes_read;
};

int keyless_check(const struct keyless_request *request, struct keyless_result *result);

#endif
