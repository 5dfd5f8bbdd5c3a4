#include "store/digest_xattrs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/text.h"

#define COPY_PREFIX "user."
#define MARK_PREFIX "user.sumfs."

struct digest_xattr_name {
    char text[sizeof(MARK_PREFIX) + DIGEST_NAME_BYTES];
};

/* A mark is the value that it is about, after one of these unless that is ours. */
#define OUTDATED '!'
#define EARLY '?'

enum ownership {
    COPY_ABSENT,
    COPY_OURS,
    COPY_THEIRS,
    COPY_OUTDATED,
    COPY_EARLY,
};

struct digest_xattr {
    enum ownership is;
    bool has_mark;
    char value[DIGEST_HEX_BYTES + 1];
};

static struct digest_xattr_name name_of(const char *prefix, enum digest_alg alg)
{
    struct digest_xattr_name name;

    snprintf(name.text, sizeof(name.text), "%s%s", prefix, digest_name(alg));
    return name;
}

static bool is_reserved(enum digest_alg alg)
{
    return DIGEST_XATTRS_RESERVED & DIGEST_BIT(alg);
}

static struct digest_xattr look_up(struct inode inode, enum digest_alg alg)
{
    struct digest_xattr found = {0};
    char mark[sizeof(found.value) + 1] = "";
    int length = stat_overlay_get_attribute(inode, name_of(COPY_PREFIX, alg).text, found.value,
                                            sizeof(found.value) - 1);

    if (length >= 0 || length == -ERANGE)
        found.is = is_reserved(alg) ? COPY_OURS : COPY_THEIRS;
    found.has_mark =
        !is_reserved(alg) && stat_overlay_get_attribute(inode, name_of(MARK_PREFIX, alg).text, mark,
                                                        sizeof(mark) - 1) > 0;
    if (found.is && found.has_mark && strcmp(mark, found.value) == 0)
        found.is = COPY_OURS;
    else if (found.is && found.has_mark && strcmp(mark + 1, found.value) == 0)
        found.is = *mark == EARLY ? COPY_EARLY : COPY_OUTDATED;
    return found;
}

static bool parse(const char *value, enum digest_alg alg, struct digests *digests)
{
    return strcspn(value, "\n") == 2 * digest_bytes(alg) &&
           text_unhex(DIGEST_OF(digests, alg), value, digest_bytes(alg));
}

static int set(struct inode inode, const char *prefix, enum digest_alg alg, const char *text)
{
    return stat_overlay_set_attribute(inode, name_of(prefix, alg).text, text, strlen(text));
}

/* The mark comes first, and goes last. */
static void store_copy(struct inode inode, enum digest_alg alg, const char *hex)
{
    if (is_reserved(alg)) {
        set(inode, COPY_PREFIX, alg, hex);
        return;
    }

    struct digest_xattr found = look_up(inode, alg);
    bool is_same = strcmp(found.value, hex) == 0;
    if (found.is == COPY_OURS && !is_same &&
        stat_overlay_remove_attribute(inode, name_of(COPY_PREFIX, alg).text) == 0)
        found.is = COPY_ABSENT;
    if ((!found.is || (found.is == COPY_EARLY && is_same)) &&
        set(inode, MARK_PREFIX, alg, hex) == 0)
        set(inode, COPY_PREFIX, alg, hex);
}

void digest_xattrs_store(struct inode inode, unsigned algs, const struct digests *digests)
{
    char hex[DIGEST_HEX_BYTES];

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg)) {
            digest_hex(digests, alg, hex);
            store_copy(inode, alg, hex);
        }
}

unsigned digest_xattrs_load(struct inode inode, unsigned algs, struct digests *digests)
{
    unsigned loaded = 0;

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++) {
        struct digest_xattr found = look_up(inode, alg);

        if ((found.is == COPY_OURS || (found.is == COPY_THEIRS && (algs & DIGEST_BIT(alg)))) &&
            parse(found.value, alg, digests))
            loaded |= DIGEST_BIT(alg);
    }
    return loaded;
}

/* Returns 1 if it has changed anything, 0, or an error. */
static int remove_copy(struct inode inode, enum digest_alg alg, bool marks)
{
    struct digest_xattr found = look_up(inode, alg);
    char mark[sizeof(found.value) + 1];
    int error = 0;

    if (marks && (found.is == COPY_OUTDATED || found.is == COPY_EARLY))
        return 0;
    /* A lack of room for the mark must not refuse a write. */
    if (marks && found.is == COPY_THEIRS && parse(found.value, alg, &(struct digests){0})) {
        snprintf(mark, sizeof(mark), "%c%s", OUTDATED, found.value);
        return set(inode, MARK_PREFIX, alg, mark) == 0;
    }
    if (found.is == COPY_OURS)
        error = stat_overlay_remove_attribute(inode, name_of(COPY_PREFIX, alg).text);
    if (!error && found.has_mark)
        error = stat_overlay_remove_attribute(inode, name_of(MARK_PREFIX, alg).text);
    return error ? error : found.is == COPY_OURS || found.has_mark;
}

static int remove_copies(struct inode inode, bool marks)
{
    int changed = 0;

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++) {
        int result = remove_copy(inode, alg, marks);

        if (result < 0)
            return result;
        changed += result;
    }
    return changed;
}

int digest_xattrs_outdate(struct inode inode)
{
    return remove_copies(inode, true);
}

int digest_xattrs_forget(struct inode inode)
{
    return remove_copies(inode, false);
}

void digest_xattr_give_up(struct inode inode, const char *name, const char *early_value,
                          size_t length)
{
    int alg = digest_xattr_alg(name);
    char mark[DIGEST_HEX_BYTES] = {EARLY};

    if (alg < 0)
        return;

    struct digest_xattr_name mark_name = name_of(MARK_PREFIX, (enum digest_alg)alg);
    removexattr(io_link(inode.fd).path, mark_name.text);
    if (early_value && length == 2 * digest_bytes((enum digest_alg)alg)) {
        memcpy(mark + 1, early_value, length);
        setxattr(io_link(inode.fd).path, mark_name.text, mark, length + 1, 0);
    }
}

bool digest_xattr_is_marked(struct inode inode, const char *name)
{
    int alg = digest_xattr_alg(name);

    return alg >= 0 && !is_reserved(alg) && look_up(inode, alg).is == COPY_OURS;
}

int digest_xattr_alg(const char *name)
{
    size_t prefix_bytes = strlen(COPY_PREFIX);

    return strncmp(name, COPY_PREFIX, prefix_bytes) == 0
               ? digest_by_name(name + prefix_bytes, strlen(name + prefix_bytes))
               : -EINVAL;
}
