#include "cli/tree_options.h"

#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/passphrase.h"

#define MAX_THREADS 256

/* Reads that a disk needs at once to reach its speed with small files. More hold up the walk. */
#define QUEUE_DEPTH_PER_CORE 4
#define MIN_QUEUE_DEPTH 32
#define MAX_QUEUE_DEPTH 40

#define HASH_USAGE "--hash takes %s, joined by colons%s"
#define ETAG_USAGE ", and last etag, or with a size etag:5M"

#define FOR(task) (1U << (task))
#define FOR_ALL (~0U)
#define FOR_CHOOSERS (~FOR(TASK_FORGET))
#define FOR_LIST_READERS (FOR(TASK_SCAN) | FOR(TASK_VERIFY) | FOR(TASK_REPAIR))

enum {
    OPTION_BACKEND = 256,
    OPTION_BASE64,
    OPTION_BLOCKS,
    OPTION_BYTES,
    OPTION_CACHED,
    OPTION_CHANGED,
    OPTION_CROSS_MOUNTS,
    OPTION_DRY_RUN,
    OPTION_EXCLUDE,
    OPTION_FILES_FROM,
    OPTION_FROM,
    OPTION_HASH,
    OPTION_IGNORE_MISSING,
    OPTION_IMPORT,
    OPTION_JSON,
    OPTION_KNOWN_BAD,
    OPTION_LIMIT,
    OPTION_MANIFEST,
    OPTION_MEMORY,
    OPTION_MIN_SIZE,
    OPTION_MISSING,
    OPTION_NO_HEAL,
    OPTION_NO_KEY,
    OPTION_OLDER_THAN,
    OPTION_PASSFILE,
    OPTION_QUICK,
    OPTION_REFLINK,
    OPTION_SHARD,
    OPTION_STATUS,
    OPTION_STRICT,
    OPTION_TIME,
};

static const struct {
    struct option option;
    unsigned tasks;
} known[] = {
    {{"backend", required_argument, NULL, OPTION_BACKEND}, FOR_ALL},
    {{"base64", no_argument, NULL, OPTION_BASE64}, FOR(TASK_LIST)},
    {{"blocks", no_argument, NULL, OPTION_BLOCKS}, FOR(TASK_DUPES)},
    {{"bytes", required_argument, NULL, OPTION_BYTES}, FOR(TASK_SCRUB)},
    {{"cached", no_argument, NULL, OPTION_CACHED}, FOR(TASK_SCAN) | FOR(TASK_VERIFY)},
    {{"changed", no_argument, NULL, OPTION_CHANGED}, FOR(TASK_SCAN)},
    {{"cross-mounts", no_argument, NULL, OPTION_CROSS_MOUNTS}, FOR_ALL},
    {{"dry-run", no_argument, NULL, OPTION_DRY_RUN}, FOR(TASK_REPAIR) | FOR(TASK_DUPES)},
    {{"exclude", required_argument, NULL, OPTION_EXCLUDE}, FOR_CHOOSERS},
    {{"files-from", required_argument, NULL, OPTION_FILES_FROM}, FOR_CHOOSERS & ~FOR(TASK_SCRUB)},
    {{"from", required_argument, NULL, OPTION_FROM}, FOR(TASK_REPAIR)},
    {{"hash", required_argument, NULL, OPTION_HASH}, ~FOR(TASK_DUPES)},
    {{"help", no_argument, NULL, 'h'}, FOR_ALL},
    {{"ignore-missing", no_argument, NULL, OPTION_IGNORE_MISSING}, FOR_LIST_READERS},
    {{"import", required_argument, NULL, OPTION_IMPORT}, FOR(TASK_SCRUB)},
    {{"jobs", required_argument, NULL, 'j'}, FOR_ALL},
    {{"json", no_argument, NULL, OPTION_JSON}, FOR_ALL},
    {{"known-bad", no_argument, NULL, OPTION_KNOWN_BAD}, FOR(TASK_SCRUB)},
    {{"limit", required_argument, NULL, OPTION_LIMIT}, FOR(TASK_SCRUB)},
    {{"manifest", required_argument, NULL, OPTION_MANIFEST}, FOR_LIST_READERS},
    {{"memory", required_argument, NULL, OPTION_MEMORY}, FOR(TASK_DUPES)},
    {{"min-size", required_argument, NULL, OPTION_MIN_SIZE}, FOR(TASK_DUPES)},
    {{"missing", no_argument, NULL, OPTION_MISSING}, FOR(TASK_REPAIR)},
    {{"no-heal", no_argument, NULL, OPTION_NO_HEAL}, FOR(TASK_SCRUB)},
    {{"no-key", no_argument, NULL, OPTION_NO_KEY}, FOR(TASK_VERIFY) | FOR(TASK_REPAIR)},
    {{"older-than", required_argument, NULL, OPTION_OLDER_THAN}, FOR(TASK_SCRUB)},
    {{"passfile", required_argument, NULL, OPTION_PASSFILE}, FOR_ALL},
    {{"quick", no_argument, NULL, OPTION_QUICK}, FOR(TASK_VERIFY)},
    {{"quiet", no_argument, NULL, 'q'}, FOR_ALL},
    {{"reflink", no_argument, NULL, OPTION_REFLINK}, FOR(TASK_DUPES)},
    {{"shard", required_argument, NULL, OPTION_SHARD}, FOR(TASK_SCAN) | FOR(TASK_VERIFY)},
    {{"status", no_argument, NULL, OPTION_STATUS}, FOR_LIST_READERS},
    {{"strict", no_argument, NULL, OPTION_STRICT}, FOR_LIST_READERS},
    {{"time", required_argument, NULL, OPTION_TIME}, FOR(TASK_SCRUB)},
};

static unsigned count_cores(void)
{
    cpu_set_t cores;

    /* It fails only with more cores than the set has room for. */
    if (sched_getaffinity(0, sizeof(cores), &cores) < 0)
        return MAX_THREADS;
    return (unsigned)min_u64((uint64_t)CPU_COUNT(&cores), MAX_THREADS);
}

static void choose_threads(struct tree_options *options)
{
    struct plan *plan = &options->plan;
    bool checks = plan->task == TASK_VERIFY || plan->task == TASK_REPAIR ||
                  plan->task == TASK_SCRUB || plan->task == TASK_DUPES || options->manifest;

    plan->threads = count_cores();

    unsigned depth = plan->threads * QUEUE_DEPTH_PER_CORE;
    depth = (unsigned)min_u64(max_u64(depth, MIN_QUEUE_DEPTH), MAX_QUEUE_DEPTH);
    if (checks && !plan->cached && plan->threads < depth)
        plan->small_file_threads = depth - plan->threads;
}

static bool set_threads(struct plan *plan, const char *text)
{
    uint64_t count;

    if (!text_decimal(&text, &count) || *text || !count || count > MAX_THREADS)
        return false;
    plan->threads = (unsigned)count;
    return true;
}

static const char *hash_usage(enum task task)
{
    struct digest_list names;
    static char text[sizeof(names.text) + sizeof(HASH_USAGE ETAG_USAGE)];

    snprintf(text, sizeof(text), HASH_USAGE, digest_list_names(&names, DIGEST_STRONG, "and"),
             task == TASK_LIST ? ETAG_USAGE : "");
    return text;
}

static bool set_hash(struct plan *plan, const char *text)
{
    const char *etag = plan->task == TASK_LIST ? strstr(text, "etag") : NULL;
    char *algs = etag ? strndup(text, (size_t)(etag - text) - (etag != text)) : strdup(text);

    plan->etag_part_bytes = etag && (etag == text || etag[-1] == ':') ? etag_parse(etag, ':') : 0;
    plan->algs = algs ? cli_parse_algs(algs) : 0;
    free(algs);
    return (plan->algs || etag == text) && (plan->etag_part_bytes || !etag);
}

static bool set_bytes(struct scrub_bounds *bounds, const char *text)
{
    char *end;

    bounds->bytes = 0;
    bounds->percent = 0;
    if (!strchr(text, '%'))
        return text_size(text, &bounds->bytes) && bounds->bytes;
    bounds->percent = strtod(text, &end);
    return strcmp(end, "%") == 0 && bounds->percent > 0 && bounds->percent <= 100;
}

static bool set_shard(struct plan *plan, const char *text)
{
    uint64_t number, count;

    if (!text_decimal(&text, &number) || *text++ != '/' || !text_decimal(&text, &count) || *text)
        return false;
    plan->shard = (struct shard){(unsigned)number, (unsigned)count};
    return number >= 1 && number <= count && count <= SHARDS_MAX;
}

/* Returns what the option wanted instead of its value, or NULL. */
static const char *take_option(struct tree_options *options, int option, char *value)
{
    struct plan *plan = &options->plan;

    switch (option) {
    case OPTION_BACKEND:
        if (backend_by_name(value) < 0)
            return "--backend takes auto, cuda, cpu or xxhash";
        plan->backend = backend_by_name(value);
        break;
    case OPTION_HASH:
        return set_hash(plan, value) ? NULL : hash_usage(plan->task);
    case 'j':
        return set_threads(plan, value) ? NULL : "--jobs takes a number from 1 to 256";
    case OPTION_EXCLUDE:
        filter_add(&plan->filter, value);
        break;
    case OPTION_FILES_FROM:
        if (plan->files_from)
            return "--files-from takes one list";
        plan->files_from = value;
        break;
    case OPTION_MANIFEST:
        if (options->manifest)
            return "--manifest takes one list (join several with cat)";
        options->manifest = value;
        break;
    case OPTION_FROM:
        if (plan->copy)
            return "--from takes one copy (run repair once for each)";
        plan->copy = value;
        break;
    case OPTION_BYTES:
        return set_bytes(&plan->bounds, value)
                   ? NULL
                   : "--bytes takes a size such as 500G, or a share up to 100%";
    case OPTION_LIMIT:
        return text_size(value, &plan->bounds.bytes_per_second) && plan->bounds.bytes_per_second
                   ? NULL
                   : "--limit takes bytes a second, such as 50M";
    case OPTION_MEMORY:
        return text_size(value, &plan->dupes.memory_bytes) && plan->dupes.memory_bytes >= KIB
                   ? NULL
                   : "--memory takes a size of 1K or more, such as 2G";
    case OPTION_MIN_SIZE:
        return text_size(value, &plan->dupes.min_bytes) ? NULL
                                                        : "--min-size takes a size such as 1M";
    case OPTION_OLDER_THAN:
        return cli_parse_duration(value, &plan->bounds.older_than_ns)
                   ? NULL
                   : "--older-than takes " CLI_DURATION_USAGE;
    case OPTION_TIME:
        return cli_parse_duration(value, &plan->bounds.time_ns) && plan->bounds.time_ns
                   ? NULL
                   : "--time takes " CLI_DURATION_USAGE;
    case OPTION_SHARD:
        return set_shard(plan, value) ? NULL
                                      : "--shard takes K/N, with K from 1 to N and N up to 65535";
    case OPTION_IMPORT:
        options->imports[options->import_count++] = value;
        break;
    case OPTION_PASSFILE:
        plan->passphrase.file = value;
        break;
    default:
        plan->take_changed |= option == OPTION_CHANGED;
        plan->cached |= option == OPTION_CACHED;
        plan->dry_run |= option == OPTION_DRY_RUN;
        plan->cross_mounts |= option == OPTION_CROSS_MOUNTS;
        plan->ignore_missing |= option == OPTION_IGNORE_MISSING;
        plan->bounds.known_bad |= option == OPTION_KNOWN_BAD;
        plan->restores |= option == OPTION_MISSING;
        plan->no_heal |= option == OPTION_NO_HEAL;
        plan->passphrase.no_key |= option == OPTION_NO_KEY;
        plan->quick |= option == OPTION_QUICK;
        plan->dupes.blocks |= option == OPTION_BLOCKS;
        plan->dupes.reflink |= option == OPTION_REFLINK;
        options->base64 |= option == OPTION_BASE64;
        options->json |= option == OPTION_JSON;
        options->quiet |= option == 'q' || option == OPTION_STATUS;
        options->silent |= option == OPTION_STATUS;
        options->strict |= option == OPTION_STRICT;
    }
    return NULL;
}

static bool is_stdin(const char *file)
{
    return file && strcmp(file, "-") == 0;
}

static bool has_bounds(const struct scrub_bounds *bounds)
{
    return bounds->time_ns || bounds->older_than_ns || bounds->bytes_per_second || bounds->bytes ||
           bounds->percent > 0 || bounds->known_bad;
}

/* Returns what is wrong with the options taken together, or NULL. */
static const char *check(const struct tree_options *options)
{
    const struct plan *plan = &options->plan;
    enum task task = plan->task;

    if (!options->manifest && (plan->ignore_missing || options->strict))
        return "--ignore-missing and --strict need --manifest";
    if (plan->passphrase.no_key && (plan->passphrase.file || options->manifest || plan->restores))
        return "--no-key goes with none of --passfile, --manifest and --missing";
    if (options->manifest && plan->quick)
        return "--quick cannot check a manifest";
    if (is_stdin(options->manifest) && is_stdin(plan->files_from))
        return "--manifest and --files-from cannot both read standard input";
    if (plan->restores && (!plan->copy || plan->ignore_missing || plan->files_from))
        return "--missing needs --from, and goes with neither --ignore-missing nor --files-from";
    if (task == TASK_DUPES && plan->dry_run && !plan->dupes.reflink)
        return "--dry-run needs --reflink, since nothing else changes anything";
    if (plan->dupes.memory_bytes && !plan->dupes.blocks)
        return "--memory needs --blocks";
    if (options->import_count && has_bounds(&plan->bounds))
        return "--import goes with none of --time, --bytes, --older-than, --limit and --known-bad";
    if (task == TASK_SCRUB)
        return plan->path_count == 1 ? NULL : "exactly one path is needed";
    if (task == TASK_COMPARE)
        return plan->path_count > 1 ? "--manifest goes with at most one directory" : NULL;
    if (plan->copy)
        return plan->path_count == 1 ? NULL : "--from goes with exactly one path";
    if (task == TASK_LIST && !plan->files_from)
        return plan->path_count ? NULL : "one directory is needed, or files";
    if (task == TASK_LIST || task == TASK_FORGET || options->manifest)
        return plan->path_count == 1 ? NULL : "exactly one directory is needed";
    return plan->path_count || plan->files_from ? NULL : "a path is needed";
}

int tree_options_parse(struct tree_options *options, const struct command *command, enum task task,
                       int argc, char **argv)
{
    struct option accepted[ARRAY_LENGTH(known) + 1] = {0};
    struct plan *plan = &options->plan;
    const char *problem;

    *options = (struct tree_options){.plan = {.task = task,
                                              .passphrase = passphrase_source(NULL),
                                              .filter.globs = calloc((size_t)argc, sizeof(char *))},
                                     .imports = calloc((size_t)argc, sizeof(char *))};
    if (!plan->filter.globs || !options->imports) {
        log_errno(-ENOMEM, "%s", command->name);
        return EXIT_ERROR;
    }
    for (size_t i = 0, count = 0; i < ARRAY_LENGTH(known); i++)
        if (known[i].tasks & FOR(task))
            accepted[count++] = known[i].option;

    for (int option; (option = getopt_long(argc, argv, ":hj:q", accepted, NULL)) != -1;) {
        if (option == 'h')
            return cli_help(command);
        if (option == '?' || option == ':')
            return cli_option_error(command, option, argv);
        if ((problem = take_option(options, option, optarg)))
            return cli_usage_error(command, "%s, not '%s'", problem, optarg);
    }
    plan->paths = argv + optind;
    plan->path_count = (size_t)(argc - optind);
    /* The operands after the path are further files to import. */
    if (options->import_count && plan->path_count) {
        for (size_t i = 1; i < plan->path_count; i++)
            options->imports[options->import_count++] = plan->paths[i];
        plan->path_count = 1;
    }
    plan->no_heal |= options->import_count > 0;
    plan->exports = plan->shard.count && options->json && !options->silent;
    if (task == TASK_VERIFY && options->manifest)
        plan->task = TASK_COMPARE;
    if (!plan->threads)
        choose_threads(options);
    /* Without its records and tables, an encrypted volume could no longer tell holes from damage.
     */
    if (task == TASK_FORGET)
        plan->passphrase.read = NULL;
    problem = check(options);
    return problem ? cli_usage_error(command, "%s", problem) : TREE_OPTIONS_RUN;
}

void tree_options_free(struct tree_options *options)
{
    free((void *)options->plan.filter.globs);
    free((void *)options->imports);
}
