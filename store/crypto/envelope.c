#include "store/crypto/envelope.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int envelope_seal(const struct file_keys *keys, enum envelope_purpose purpose, const void *text,
                  size_t length, uint8_t *envelope)
{
    size_t padded_bytes = ENVELOPE_BYTES(length) - ENVELOPE_HEAD_BYTES;
    uint8_t aad[1 + ENVELOPE_ID_BYTES] = {(uint8_t)purpose}, *padded = calloc(1, padded_bytes);

    if (!padded)
        return -ENOMEM;
    memcpy(aad + 1, envelope, ENVELOPE_ID_BYTES);
    memcpy(padded, text, length);

    int error = siv_encrypt(&(struct siv_message){keys->secret, aad, sizeof(aad), padded,
                                                  envelope + ENVELOPE_HEAD_BYTES, padded_bytes},
                            envelope + ENVELOPE_ID_BYTES);
    free(padded);
    return error;
}

ssize_t envelope_open(const struct file_keys *keys, enum envelope_purpose purpose,
                      const uint8_t *envelope, size_t length, void *text)
{
    uint8_t aad[1 + ENVELOPE_ID_BYTES] = {(uint8_t)purpose};

    if (length <= ENVELOPE_HEAD_BYTES)
        return -EBADMSG;
    length -= ENVELOPE_HEAD_BYTES;
    memcpy(aad + 1, envelope, ENVELOPE_ID_BYTES);

    int error = siv_decrypt(&(struct siv_message){keys->secret, aad, sizeof(aad),
                                                  envelope + ENVELOPE_HEAD_BYTES, text, length},
                            envelope + ENVELOPE_ID_BYTES);
    return error ? error : (ssize_t)length;
}
