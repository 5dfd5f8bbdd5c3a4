#include "store/crypto/slot.h"

#include <argon2.h>
#include <ctype.h>
#include <errno.h>

#include "base/base32.h"
#include "base/log.h"
#include "base/util.h"
#include "store/crypto/seal.h"

#define MAGIC "sumfskey"
#define MAGIC_HIDDEN "sumfshid"
#define VERSION 1
#define ARGON2_SALT_BYTES 16

enum {
    AT_VERSION = 8,
    AT_PASSES = 12,
    AT_MEMORY_KIB = 16,
    AT_LANES = 20,
    AT_SALT = 24,
    AT_KEY = AT_SALT + ARGON2_SALT_BYTES,
};

_Static_assert(AT_KEY + GCM_KEY_BYTES + SEAL_MAX_BYTES == WRAPPED_KEY_BYTES, "the fields fill it");

struct argon2_cost {
    uint32_t passes, memory_kib, lanes;
};

/* The second recommendation of RFC 9106. */
static const struct argon2_cost passphrase_cost = {3, 64 * KIB, 4};
/* Nobody can guess 160 random bits, however cheap a guess is. */
static const struct argon2_cost recovery_cost = {1, 8, 1};
static const struct argon2_cost max_cost = {16, 1024 * KIB, 16};

#define RECOVERY_BYTES 20
#define RECOVERY_DIGITS BASE32_LENGTH(RECOVERY_BYTES)
#define RECOVERY_GROUP_DIGITS 4

/* What must stay in locked memory meanwhile. */
struct slot_workspace {
    char recovery_digits[RECOVERY_DIGITS + 1];
    uint8_t wrapping_key[GCM_KEY_BYTES];
    uint8_t wrapped[WRAPPED_KEY_BYTES];
};

static struct argon2_cost cost_of(const uint8_t *wrapped)
{
    return (struct argon2_cost){(uint32_t)load_le(wrapped + AT_PASSES, 4),
                                (uint32_t)load_le(wrapped + AT_MEMORY_KIB, 4),
                                (uint32_t)load_le(wrapped + AT_LANES, 4)};
}

bool slot_hides_names(const struct key_slot *slot)
{
    return memcmp(slot->wrapped, MAGIC_HIDDEN, AT_VERSION) == 0;
}

const char *slot_problem(const struct key_slot *slot)
{
    struct argon2_cost cost = cost_of(slot->wrapped);

    if (memcmp(slot->wrapped, MAGIC, AT_VERSION) != 0 && !slot_hides_names(slot))
        return "is damaged";
    if (load_le(slot->wrapped + AT_VERSION, 4) != VERSION)
        return "has an unknown version";
    if (!cost.passes || cost.passes > max_cost.passes || !cost.lanes ||
        cost.lanes > max_cost.lanes || cost.memory_kib < 8 * cost.lanes ||
        cost.memory_kib > max_cost.memory_kib)
        return "has Argon2 parameters outside the limits (16 passes, 1 GiB, 16 lanes)";
    return NULL;
}

/* Forgives what copying by hand does to a recovery key. Returns whether it has the length of one.
 */
static bool read_recovery_key(const struct passphrase *typed, char digits[RECOVERY_DIGITS + 1])
{
    size_t count = 0;

    for (size_t i = 0; i < typed->length && count <= RECOVERY_DIGITS; i++) {
        int letter = tolower((unsigned char)typed->text[i]);

        if (isalnum(letter))
            digits[count++] = (char)(letter == 'o' ? '0' : strchr("il", letter) ? '1' : letter);
    }
    return count == RECOVERY_DIGITS;
}

/* Sets the wrapping key for the head in wrapped. */
static int stretch(struct slot_workspace *work, bool is_recovery, const struct passphrase *typed)
{
    struct argon2_cost cost = cost_of(work->wrapped);

    if (is_recovery && !read_recovery_key(typed, work->recovery_digits))
        return -EBADMSG;

    int result = argon2id_hash_raw(
        cost.passes, cost.memory_kib, cost.lanes, is_recovery ? work->recovery_digits : typed->text,
        is_recovery ? RECOVERY_DIGITS : typed->length, work->wrapped + AT_SALT, ARGON2_SALT_BYTES,
        work->wrapping_key, GCM_KEY_BYTES);
    if (result == ARGON2_OK)
        return 0;
    log_error("Argon2 failed: %s", argon2_error_message(result));
    return -ENOMEM;
}

int slot_wrap(struct key_slot *slot, const struct master_key *master, bool hides_names,
              const struct passphrase *passphrase)
{
    struct argon2_cost cost = slot->is_recovery ? recovery_cost : passphrase_cost;
    struct slot_workspace *work = secret_new(sizeof(*work));

    if (!work)
        return -ENOMEM;
    memcpy(work->wrapped, hides_names ? MAGIC_HIDDEN : MAGIC, AT_VERSION);
    store_le(work->wrapped + AT_VERSION, VERSION, 4);
    store_le(work->wrapped + AT_PASSES, cost.passes, 4);
    store_le(work->wrapped + AT_MEMORY_KIB, cost.memory_kib, 4);
    store_le(work->wrapped + AT_LANES, cost.lanes, 4);
    memcpy(work->wrapped + AT_KEY, master->bytes, GCM_KEY_BYTES);

    int error = keys_random(work->wrapped + AT_SALT, ARGON2_SALT_BYTES);
    if (!error)
        error = stretch(work, slot->is_recovery, passphrase);
    if (!error)
        error = seal_wrap(work->wrapping_key, work->wrapped, AT_KEY, WRAPPED_KEY_BYTES, NULL);
    if (!error)
        memcpy(slot->wrapped, work->wrapped, WRAPPED_KEY_BYTES);
    if (error == -EIO)
        log_error("OpenSSL failed to wrap the key");
    secret_free(work);
    return error;
}

int slot_unwrap(const struct key_slot *slot, const struct passphrase *passphrase,
                struct master_key *out)
{
    struct slot_workspace *work = secret_new(sizeof(*work));

    if (!work)
        return -ENOMEM;
    memcpy(work->wrapped, slot->wrapped, WRAPPED_KEY_BYTES);

    int error = stretch(work, slot->is_recovery, passphrase);
    if (!error)
        error = seal_unwrap(work->wrapping_key, work->wrapped, AT_KEY, WRAPPED_KEY_BYTES, NULL);
    if (!error)
        memcpy(out->bytes, work->wrapped + AT_KEY, GCM_KEY_BYTES);
    if (error == -EIO)
        log_error("OpenSSL failed to unwrap the key");
    secret_free(work);
    return error;
}

int slot_new_recovery_key(struct passphrase *out)
{
    struct slot_workspace *work = secret_new(sizeof(*work));
    int error = work ? keys_random(work->wrapping_key, RECOVERY_BYTES) : -ENOMEM;

    out->length = 0;
    if (error == -EIO)
        log_error("OpenSSL has no random bytes");
    if (!error)
        base32_encode(work->recovery_digits, work->wrapping_key, RECOVERY_BYTES);
    for (size_t i = 0; i < RECOVERY_DIGITS && !error; i++) {
        if (i && i % RECOVERY_GROUP_DIGITS == 0)
            out->text[out->length++] = '-';
        out->text[out->length++] = (char)toupper(work->recovery_digits[i]);
    }
    secret_free(work);
    return error;
}
