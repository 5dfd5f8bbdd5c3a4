#include "store/digest_xattrs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/text.h"

#define COPY_PREFIX "user."
#define MARK_PREFIX "user.sumfs."

struct name {
    char text[sizeof(MARK_PREFIX) + DIGEST_NAME_BYTES];
};

struct value {
    int length; /* or a negative errno */
    char text[DIGEST_HEX_BYTES + 1];
};

static struct name name_of(const char *prefix, enum digest_alg alg)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%s%s", prefix, digest_name(alg));
    return name;
}

static struct value get(struct inode inode, const char *prefix, enum digest_alg alg)
{
    struct value value = {0};

    value.length = stat_overlay_get_attribute(inode, name_of(prefix, alg).text, value.text,
                                              sizeof(value.text) - 1);
    return value;
}

static bool is_reserved(enum digest_alg alg)
{
    return DIGEST_XATTRS_RESERVED & DIGEST_BIT(alg);
}

/* Returns 1 if the file had our copy, 0, or an error. The mark goes last, as it came first. */
static int remove_copy(struct inode inode, enum digest_alg alg)
{
    struct name name = name_of(COPY_PREFIX, alg);

    if (is_reserved(alg)) {
        if (stat_overlay_get_attribute(inode, name.text, NULL, 0) < 0)
            return 0;

        int error = stat_overlay_remove_attribute(inode, name.text);
        return error ? error : 1;
    }

    struct value mark = get(inode, MARK_PREFIX, alg);
    if (mark.length <= 0)
        return 0;

    struct value copy = get(inode, COPY_PREFIX, alg);
    bool is_ours = copy.length == mark.length && strcmp(copy.text, mark.text) == 0;
    int error = is_ours ? stat_overlay_remove_attribute(inode, name.text) : 0;
    if (!error)
        error = stat_overlay_remove_attribute(inode, name_of(MARK_PREFIX, alg).text);
    return error ? error : 1;
}

/* Returns whether user.ALG is free, and marked as ours for this value. */
static bool claim_name(struct inode inode, enum digest_alg alg, const char *hex)
{
    return remove_copy(inode, alg) >= 0 && get(inode, COPY_PREFIX, alg).length == -ENODATA &&
           stat_overlay_set_attribute(inode, name_of(MARK_PREFIX, alg).text, hex, strlen(hex)) == 0;
}

void digest_xattrs_store(struct inode inode, unsigned algs, const struct digests *digests)
{
    char hex[DIGEST_HEX_BYTES];

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++) {
        if (!(algs & DIGEST_BIT(alg)))
            continue;
        digest_hex(digests, alg, hex);
        if (is_reserved(alg) || claim_name(inode, alg, hex))
            stat_overlay_set_attribute(inode, name_of(COPY_PREFIX, alg).text, hex, strlen(hex));
    }
}

unsigned digest_xattrs_load(struct inode inode, unsigned algs, struct digests *digests)
{
    unsigned found = 0;

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++) {
        if (!(algs & DIGEST_BIT(alg)))
            continue;

        struct value value = get(inode, COPY_PREFIX, alg);
        if (strcspn(value.text, "\n") == 2 * digest_bytes(alg) &&
            text_unhex(DIGEST_OF(digests, alg), value.text, digest_bytes(alg)))
            found |= DIGEST_BIT(alg);
    }
    return found;
}

int digest_xattrs_remove(struct inode inode)
{
    int removed = 0;

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++) {
        int result = remove_copy(inode, alg);

        if (result < 0)
            return result;
        removed += result;
    }
    return removed;
}

void digest_xattr_give_up(struct inode inode, const char *name)
{
    int alg = digest_xattr_alg(name);

    if (alg >= 0)
        removexattr(io_link(inode.fd).path, name_of(MARK_PREFIX, (enum digest_alg)alg).text);
}

int digest_xattr_alg(const char *name)
{
    size_t prefix_bytes = strlen(COPY_PREFIX);

    return strncmp(name, COPY_PREFIX, prefix_bytes) == 0
               ? digest_by_name(name + prefix_bytes, strlen(name + prefix_bytes))
               : -EINVAL;
}
