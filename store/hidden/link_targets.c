#include "store/hidden/link_targets.h"

#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "store/hidden/stored_text.h"

/* XFS allows 1,023, which is room for targets of up to 608 bytes. */
#define MAX_STORED_LENGTH 1023

int link_target_prepare(struct volume *volume, const char *plain, struct link_target *stored)
{
    struct envelope envelope = {.length = ENVELOPE_BYTES(strlen(plain))};

    if (!*plain || strlen(plain) >= PATH_MAX)
        return *plain ? -ENAMETOOLONG : -ENOENT;

    int error = keys_random(envelope.bytes, ENVELOPE_ID_BYTES);
    if (error || (error = envelope_seal(&volume->name_keys, ENVELOPE_LINK, plain, strlen(plain),
                                        envelope.bytes)))
        return error;
    return stored_text_format(stored->text, &envelope, MAX_STORED_LENGTH)
               ? stored_text_keep(volume, &envelope, -1)
               : 0;
}

int link_target_read(const struct volume *volume, int at_fd, const char *name,
                     struct link_target *plain)
{
    struct link_target stored, *found = volume_shows_names(volume) ? &stored : plain;
    int length = io_result(readlinkat(at_fd, name, found->text, PATH_MAX));

    if (length < 0)
        return length;
    found->text[length] = '\0';
    return found == plain ? 0
                          : stored_text_open(volume, ENVELOPE_LINK, -1, stored.text, plain->text,
                                             (uint8_t[ENVELOPE_ID_BYTES]){0});
}
