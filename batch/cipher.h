/* Sends a file's cipher pages through the batcher, and waits for them. */
#ifndef SUMFS_BATCH_CIPHER_H
#define SUMFS_BATCH_CIPHER_H

#include "batch/batcher.h"
#include "store/crypto/pages.h"

struct cipher_engine {
    struct page_engine engine;
    struct batcher *batcher;
};

void cipher_engine_init(struct cipher_engine *cipher, struct batcher *batcher);

/* Fills in all of a job but its offsets. Returns 0, or -EIO and leaves it empty. */
int cipher_describe(struct cipher_job *job, struct page_keys *keys, bool decrypt,
                    const struct page_message *message);

#endif
