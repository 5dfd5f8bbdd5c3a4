/* One part of a scan or a verify: which files it takes, and what it tells the import of each. */
#ifndef SUMFS_SCRUB_SHARD_H
#define SUMFS_SCRUB_SHARD_H

#include "catalog/change.h"

/* What a shard runs. Only the first counts as verification, and only the first four are imported.
 */
enum shard_command {
    SHARD_VERIFY,
    SHARD_VERIFY_QUICK,
    SHARD_VERIFY_CACHED,
    SHARD_SCAN,
    SHARD_VERIFY_MANIFEST,
    SHARD_VERIFY_NO_KEY,
};

#define SHARD_COMMANDS 6

/* One start of one shard. */
struct shard_attempt {
    struct shard shard;
    enum shard_command command;
    int64_t started_ns;
};

/* What a command would have put into the catalogue, had it not been a shard. */
struct shard_check {
    const char *path;      /* as the catalogue has it */
    struct file_stat stat; /* without links and mount_bytes */
    int64_t damaged_ns;    /* the row's before the check, if that was damaged */

    bool has_finding; /* the rest is set, and the line's status is the catalogue's too */
    enum check_depth depth;
    enum parity_news parity;
    bool accepted, by_record;
    struct stored_digest digest;
};

/* A line of a shard's output. */
struct shard_line {
    struct shard_attempt attempt;
    uint64_t number; /* from 1, so that a gap shows; 0 for a script's sign of its start */

    const char *path; /* as it was shown; NULL in that sign and in the summary */
    enum status status;
    bool has_status; /* it is no error, nor a name that does not decrypt */
    bool recorded;
    struct shard_check check; /* its path is NULL if there is none */

    /* In the summary. */
    bool interrupted;
    uint64_t errors, bytes_read;
    int64_t ended_ns;
};

/* Where an import gets its lines. */
struct shard_source {
    /* Returns 1, 0 at the end, or a logged error, after which it goes on. The line is borrowed. */
    int (*next)(struct shard_source *source, struct shard_line *line);
};

const char *shard_command_name(enum shard_command command);

/* These are true for every file if there are no shards. The first is for a file that is gone. */
bool shard_has_path(struct shard shard, const char *path);

/* path is the same for all shards, and name leads from the directory to the file. */
bool shard_has_file(struct shard shard, const char *path, int directory_fd, const char *name);

#endif
