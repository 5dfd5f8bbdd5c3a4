#include "store/crypto/keyfile.h"

#include <argon2.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "store/crypto/seal.h"
#include "store/meta_dir.h"

#define MAGIC "sumfskey"
#define VERSION 1
#define ARGON2_SALT_BYTES 16

enum {
    AT_VERSION = 8,
    AT_PASSES = 12,
    AT_MEMORY_KIB = 16,
    AT_LANES = 20,
    AT_SALT = 24,
    AT_KEY = AT_SALT + ARGON2_SALT_BYTES,
    KEYFILE_BYTES = AT_KEY + GCM_KEY_BYTES + SEAL_MAX_BYTES,
};

/* The second recommendation of RFC 9106, and the most that a key file may demand. */
#define PASSES 3
#define MEMORY_KIB (64 * KIB)
#define LANES 4
#define MAX_PASSES 16
#define MAX_MEMORY_KIB (1024 * KIB)
#define MAX_LANES 16

#define COPIES 2
#define DRAFT_NAME "key.new"
#define MARKER_NAME "encrypted"
static const char *const copy_names[COPIES] = {"key", "key.copy"};

struct copy {
    uint8_t bytes[1024]; /* enough to recognise a longer file of a later version */
    const char *problem;
    char read_error[128]; /* what problem points to, if the copy cannot be read */
};

/* What must stay in locked memory while a copy is wrapped or unwrapped. */
struct key_workspace {
    struct passphrase passphrase;
    uint8_t wrapping_key[GCM_KEY_BYTES];
    uint8_t file[KEYFILE_BYTES];
};

static bool has_file(int root_fd, const char *name)
{
    char path[32];

    snprintf(path, sizeof(path), VOLUME_META "/%s", name);
    return faccessat(root_fd, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool keyfile_expected(int root_fd)
{
    return has_file(root_fd, copy_names[0]) || has_file(root_fd, copy_names[1]) ||
           has_file(root_fd, MARKER_NAME) ||
           getxattr(io_link(root_fd).path, VOLUME_ENCRYPTED_ATTRIBUTE, NULL, 0) >= 0;
}

static const char *read_copy(struct volume *volume, const char *name, struct copy *copy)
{
    const uint8_t *bytes = copy->bytes;
    int fd = meta_file_open(volume, name, O_RDONLY);
    ssize_t length = fd < 0 ? fd : io_read_at(fd, copy->bytes, sizeof(copy->bytes), 0);

    io_close(fd);
    if (length == -ENOENT)
        return "is missing";
    if (length < 0) {
        snprintf(copy->read_error, sizeof(copy->read_error), "cannot be read (%s)",
                 strerror((int)-length));
        return copy->read_error;
    }
    if (length < AT_PASSES || !seal_is_intact(bytes, (size_t)length) ||
        memcmp(bytes, MAGIC, AT_VERSION) != 0)
        return "is damaged";
    if (load_le(bytes + AT_VERSION, 4) != VERSION)
        return "has an unknown version";
    if (length != KEYFILE_BYTES)
        return "is damaged";

    uint64_t passes = load_le(bytes + AT_PASSES, 4);
    uint64_t memory_kib = load_le(bytes + AT_MEMORY_KIB, 4);
    uint64_t lanes = load_le(bytes + AT_LANES, 4);
    if (!passes || passes > MAX_PASSES || !lanes || lanes > MAX_LANES || memory_kib < 8 * lanes ||
        memory_kib > MAX_MEMORY_KIB)
        return "has Argon2 parameters outside the limits (16 passes, 1 GiB, 16 lanes)";
    return NULL;
}

static int stretch(struct key_workspace *work, const struct passphrase *passphrase)
{
    const uint8_t *file = work->file;
    int result = argon2id_hash_raw(
        (uint32_t)load_le(file + AT_PASSES, 4), (uint32_t)load_le(file + AT_MEMORY_KIB, 4),
        (uint32_t)load_le(file + AT_LANES, 4), passphrase->text, passphrase->length, file + AT_SALT,
        ARGON2_SALT_BYTES, work->wrapping_key, GCM_KEY_BYTES);

    if (result == ARGON2_OK)
        return 0;
    log_error("Argon2 failed: %s", argon2_error_message(result));
    return -ENOMEM;
}

static int try_copy(struct key_workspace *work, const struct copy *copy)
{
    if (copy->problem)
        return -EBADMSG;
    memcpy(work->file, copy->bytes, KEYFILE_BYTES);

    int error = stretch(work, &work->passphrase);
    if (!error)
        error = seal_unwrap(work->wrapping_key, work->file, AT_KEY, KEYFILE_BYTES, NULL);
    if (error == -EIO)
        log_error("OpenSSL failed to unwrap the key");
    return error;
}

static void warn_about_copies(const struct volume *volume, const struct copy *copies)
{
    int bad = copies[0].problem ? 0 : 1;

    log_warning("%s: key file %s/%s %s; sumfs passwd writes both copies anew", volume->path,
                VOLUME_META, copy_names[bad],
                copies[bad].problem ? copies[bad].problem : "differs from the other copy");
}

int keyfile_unlock(struct volume *volume, const struct passphrase_source *source)
{
    struct copy copies[COPIES] = {0};

    for (int i = 0; i < COPIES; i++)
        copies[i].problem = read_copy(volume, copy_names[i], &copies[i]);
    if (copies[0].problem && copies[1].problem) {
        log_error("%s is encrypted, but its key file %s/%s %s, and %s %s", volume->path,
                  VOLUME_META, copy_names[0], copies[0].problem, copy_names[1], copies[1].problem);
        return -ENOKEY;
    }

    int error = keys_check_algorithms(volume->path);
    if (error)
        return error;

    bool alike = !copies[0].problem && !copies[1].problem &&
                 memcmp(copies[0].bytes, copies[1].bytes, KEYFILE_BYTES) == 0;
    struct key_workspace *work = secret_new(sizeof(*work));
    error = work ? source->read(source, volume->path, &work->passphrase) : -ENOMEM;
    if (error)
        goto out;
    error = try_copy(work, &copies[0]);
    if (error == -EBADMSG && !alike)
        error = try_copy(work, &copies[1]);
    if (error == -EBADMSG)
        log_error("%s: wrong passphrase", volume->path);
    if (!error && !(volume->key = secret_new(sizeof(*volume->key))))
        error = -ENOMEM;
    if (error)
        goto out;
    memcpy(volume->key->bytes, work->file + AT_KEY, GCM_KEY_BYTES);
    if (!alike && try_copy(work, &copies[1]) == 0 &&
        CRYPTO_memcmp(volume->key->bytes, work->file + AT_KEY, GCM_KEY_BYTES) != 0) {
        log_error("%s: %s/%s and %s hold different keys; move away the one that does not belong",
                  volume->path, VOLUME_META, copy_names[0], copy_names[1]);
        error = -ENOKEY;
    } else if (!alike) {
        warn_about_copies(volume, copies);
    }
out:
    secret_free(work);
    return error;
}

static int replace_file(struct volume *volume, const char *name, const void *bytes, size_t length)
{
    return meta_file_replace(volume, name, DRAFT_NAME, bytes, length);
}

int keyfile_store(struct volume *volume, const struct passphrase *passphrase)
{
    struct key_workspace *work = secret_new(sizeof(*work));

    if (!work)
        return -ENOMEM;
    memcpy(work->file, MAGIC, AT_VERSION);
    store_le(work->file + AT_VERSION, VERSION, 4);
    store_le(work->file + AT_PASSES, PASSES, 4);
    store_le(work->file + AT_MEMORY_KIB, MEMORY_KIB, 4);
    store_le(work->file + AT_LANES, LANES, 4);
    memcpy(work->file + AT_KEY, volume->key->bytes, GCM_KEY_BYTES);

    int error = keys_random(work->file + AT_SALT, ARGON2_SALT_BYTES);
    if (!error)
        error = stretch(work, passphrase);
    if (!error)
        error = seal_wrap(work->wrapping_key, work->file, AT_KEY, KEYFILE_BYTES, NULL);
    if (error == -EIO)
        log_error("OpenSSL failed to wrap the key");
    for (int i = 0; i < COPIES && !error; i++)
        error = replace_file(volume, copy_names[i], work->file, KEYFILE_BYTES);
    secret_free(work);
    return error;
}

int keyfile_create(struct volume *volume, const struct passphrase *passphrase)
{
    /* A backup made with git must not leave out the key. */
    static const char ignore[] = "*\n!key\n!key.copy\n!" MARKER_NAME "\n";
    static const char marker[] = "Nothing in this volume can be read without key or key.copy.\n";

    if (!(volume->key = secret_new(sizeof(*volume->key))))
        return -ENOMEM;

    int error = keys_random(volume->key->bytes, GCM_KEY_BYTES);
    if (error)
        log_error("OpenSSL has no random bytes");
    if (!error)
        error = keyfile_store(volume, passphrase);
    if (!error)
        error = replace_file(volume, META_IGNORE_NAME, ignore, sizeof(ignore) - 1);
    if (!error)
        error = replace_file(volume, MARKER_NAME, marker, sizeof(marker) - 1);
    if (error)
        return error;

    /* The mark outside .sumfs keeps a volume that lost that folder from passing for a plain one. */
    error = io_result(fsetxattr(volume->root_fd, VOLUME_ENCRYPTED_ATTRIBUTE, "1", 1, 0));
    if (!error)
        error = io_result(fsync(volume->root_fd));
    if (error)
        log_errno(error, "cannot mark %s as encrypted", volume->path);
    return error;
}
