/*
 * A volume's settings, and their file .sumfs/config. The file is untrusted text that people edit:
 *
 *     # a comment
 *     hash = sha256:md5
 *     features =
 *
 * Whatever cannot be read costs only a warning, so that a rotted file keeps nobody from their data.
 * The exception is a feature that this version does not know, since it could harm such a volume.
 */
#ifndef SUMFS_STORE_CONFIG_H
#define SUMFS_STORE_CONFIG_H

#include <errno.h>
#include <sys/types.h>

#include "kernels/digest.h"

#define CONFIG_MAX_BYTES 65536
#define CONFIG_MAX_PARITY_PERCENT 50

/* The error for a volume that uses an unknown feature. */
#define CONFIG_UNKNOWN_FEATURE (-EMEDIUMTYPE)

enum config_key {
    CONFIG_HASH,
    CONFIG_BLOCK_SIZE,
    CONFIG_PARITY,
};

#define CONFIG_KEYS 3
#define CONFIG_KEY_BIT(key) (1U << (key))

struct config {
    unsigned alg_count;                /* at least 1 */
    enum digest_alg algs[DIGEST_ALGS]; /* strong ones, in the user's order, each once */
    unsigned block_shift;
    unsigned parity_percent;
    bool parity_is_given; /* a file that is lost or garbled is no order to delete all parity */
};

/* New values for some of the settings. A zeroed one changes nothing. */
struct config_change {
    unsigned keys; /* of CONFIG_KEY_BIT: the values that count */
    struct config values;
};

struct config config_defaults(void);
void config_apply(struct config *config, const struct config_change *change);

/* The algorithms as a set. */
unsigned config_algs(const struct config *config);

/* Returns the key with exactly this name, or -EINVAL. */
int config_key_by_name(const char *name, size_t length);
const char *config_key_name(enum config_key key);

#define CONFIG_TEXT_BYTES 192

struct config_text {
    char text[CONFIG_TEXT_BYTES];
};

/* Adds one value to the change. Returns false, and adds nothing, if the key does not take it. */
bool config_parse_value(struct config_change *change, enum config_key key, const char *value);
struct config_text config_format_value(const struct config *config, enum config_key key);

/* What the key takes, in words that can follow "expected". */
struct config_text config_expected(enum config_key key);

#define CONFIG_MAX_WARNINGS 8

/* Kept, not logged, since a daemon hands them to the command that asked. They quote no value. */
struct config_warnings {
    unsigned count;
    struct config_text at[CONFIG_MAX_WARNINGS];
};

/* Takes any bytes. Returns 0, or CONFIG_UNKNOWN_FEATURE with one warning that names the feature. */
int config_parse(const char *text, size_t length, struct config *config,
                 struct config_warnings *warnings);

/*
 * Writes the text with the change made into out, which has CONFIG_MAX_BYTES, and keeps every other
 * byte. Returns the new length, -EFBIG, or -EILSEQ for UTF-16.
 */
ssize_t config_edit(const char *text, size_t length, const struct config_change *change, char *out);

struct volume;

/* config_parse for the volume's file. A missing one gives the defaults. It logs nothing. */
int config_load(const struct volume *volume, struct config *config,
                struct config_warnings *warnings);

/* Logs what config_load gave: its error, or its warnings. */
void config_log(const char *volume_path, int error, const struct config_warnings *warnings);

/* Replaces the file atomically and durably. The volume is a writer's. Logs its failure. */
int config_store(const struct volume *volume, const struct config_change *change);

/* Words an error of config_store. */
const char *config_strerror(int error);

#endif
