/* What health, diff and log share: their options, and the catalogue that their operand names. */
#ifndef SUMFS_CLI_QUERY_H
#define SUMFS_CLI_QUERY_H

#include "cli/cli.h"
#include "cli/json.h"
#include "scrub/scope.h"
#include "scrub/target.h"

#define QUERY_OPTIONS_HELP                                                                         \
    "  --cross-mounts     take what is mounted below a root as part of its volume\n"               \
    "  --passfile FILE    unlock an unmounted encrypted volume, for its digests and hidden "       \
    "names\n"

enum query_kind {
    QUERY_HEALTH,
    QUERY_DIFF,
    QUERY_LOG,
};

struct query {
    const char *operand;
    bool json, prometheus, quiet, cross_mounts;
    uint64_t age_ns; /* of --max-age or --since; 0 if not given */
    const char *passfile;
    struct filter filter;

    /* Set by query_open. */
    struct scope scope;
    struct catalog catalog;
    struct scrub_location location;
    struct unlocker unlocker;
    struct volume *volume; /* only if it was unlocked: with passfile, or for its hidden names */
    struct backing backing;
    bool has_backing;
};

/* Parses the arguments, and returns what answer does. That calls query_open, and may fail in it. */
int query_run(const struct command *command, enum query_kind kind, int argc, char **argv,
              int (*answer)(struct query *query));

/* These two log their failures. The second tells whether the catalogue has held up so far. */
bool query_open(struct query *query);
bool query_check(const struct query *query);

/* A path of the catalogue as text for a line, or as JSON under this key. */
void query_print_path(struct query *query, const char *path);
void query_set_path(struct query *query, json_t *object, const char *key, const char *path);

#endif
