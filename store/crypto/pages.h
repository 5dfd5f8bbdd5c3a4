/*
 * Encrypted content: 4 KiB pages that each stand alone.
 *
 *   start of the file's id 10 | salt 6 | nonce 12 | version 2 | used 2 | ciphertext 4,048 | tag 16
 *
 * The first 16 bytes are the page's id, from which its key is derived. Release 1 wrote the file's.
 * Offsets and sizes are those of the plaintext, unless their name says "stored". A page of zeros
 * is a hole. -EBADMSG means a page that is cut short, altered, misplaced or from another file.
 */
#ifndef SUMFS_STORE_CRYPTO_PAGES_H
#define SUMFS_STORE_CRYPTO_PAGES_H

#include "base/util.h"
#include "kernels/batch.h"
#include "store/content.h"

#define CIPHER_PAGE_BYTES 4096
#define CIPHER_PAYLOAD_BYTES 4048

/* The salt and the nonce. */
#define PAGE_NONCE_BYTES (SALT_BYTES + GCM_NONCE_BYTES)

static inline uint64_t pages_stored_size(uint64_t size)
{
    return div_round_up(size, CIPHER_PAYLOAD_BYTES) * CIPHER_PAGE_BYTES;
}

/* The most pages that one page_engine call is given: any 1 MiB, and a little more. */
#define PAGES_PER_RUN 264

struct page_message {
    struct gcm_message gcm;
    uint8_t *tag;
    uint8_t aad[CIPHER_MAX_AAD_BYTES]; /* it begins with the page's id */
};

struct page_run {
    struct page_keys *keys;
    bool decrypt;
    size_t count;
    struct page_message *messages;
};

/* Takes the place of OpenSSL. Returns 0, -EBADMSG, or another negative errno. */
struct page_engine {
    int (*run)(struct page_engine *engine, const struct page_run *run);
};

/* Describes the decryption of a stored page. Returns 1 for a hole, 0, or -EBADMSG. */
int pages_parse(const struct file_keys *keys, uint64_t index, uint8_t *stored,
                struct page_message *message);

struct page_plaintext {
    uint64_t index;
    const uint8_t *nonce;   /* PAGE_NONCE_BYTES */
    const uint8_t *payload; /* CIPHER_PAYLOAD_BYTES, which end in zeros */
    size_t used;
};

/* Makes one page in memory. A nonce must never be stored twice with different plaintext. */
int pages_seal(const struct file_keys *keys, const struct page_plaintext *page, uint8_t *stored);

/* Decrypts a page of any of the volume's files. Returns 0, -EBADMSG or another error. */
int pages_open(const struct master_key *master, uint64_t index, uint8_t *stored, uint8_t *payload);

/* These need no key. The first says whether the head is one that sumfs could have written. */
bool pages_has_head(const uint8_t *stored);
const uint8_t *pages_nonce(const uint8_t *stored);
const uint8_t *pages_tag(const uint8_t *stored);

/* Finds an id that fits the file's pages. Returns -ENODATA if it has none. */
int pages_find_id(int fd, uint64_t stored_size, uint8_t id[FILE_ID_BYTES]);

/* The index of the first page that fits this id, or -ENODATA. */
int64_t pages_find_page(int fd, uint64_t stored_size, const uint8_t id[FILE_ID_BYTES]);

/* The size that the last page gives. */
uint64_t pages_size(int fd, uint64_t stored_size);

/* As the content_ functions of the same names. */
ssize_t pages_read(const struct content *content, uint8_t *buffer, size_t length, uint64_t offset);
int pages_write(const struct content *content, struct content_change *change, const uint8_t *data);
int pages_zero(const struct content *content, struct content_change *change, int mode);
int pages_resize(const struct content *content, uint64_t size, uint64_t new_size);

#endif
