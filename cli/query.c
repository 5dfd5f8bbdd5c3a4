#include "cli/query.h"

#include <getopt.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/database.h"
#include "cli/passphrase.h"

#define FOR(kind) (1U << (kind))
#define FOR_ALL (~0U)
#define RUN (-1)

enum {
    OPTION_AGE = 256,
    OPTION_CROSS_MOUNTS,
    OPTION_EXCLUDE,
    OPTION_JSON,
    OPTION_PASSFILE,
    OPTION_PROMETHEUS,
};

static const struct {
    struct option option;
    unsigned kinds;
} known[] = {
    {{"cross-mounts", no_argument, NULL, OPTION_CROSS_MOUNTS}, FOR_ALL},
    {{"exclude", required_argument, NULL, OPTION_EXCLUDE}, FOR(QUERY_DIFF)},
    {{"help", no_argument, NULL, 'h'}, FOR_ALL},
    {{"json", no_argument, NULL, OPTION_JSON}, FOR_ALL},
    {{"max-age", required_argument, NULL, OPTION_AGE}, FOR(QUERY_HEALTH)},
    {{"passfile", required_argument, NULL, OPTION_PASSFILE}, FOR_ALL},
    {{"prometheus", no_argument, NULL, OPTION_PROMETHEUS}, FOR(QUERY_HEALTH)},
    {{"quiet", no_argument, NULL, 'q'}, FOR_ALL},
    {{"since", required_argument, NULL, OPTION_AGE}, FOR(QUERY_LOG)},
};

/* Returns RUN, or the exit code. */
static int parse(struct query *query, const struct command *command, enum query_kind kind, int argc,
                 char **argv)
{
    struct option accepted[ARRAY_LENGTH(known) + 1] = {0};

    for (size_t i = 0, count = 0; i < ARRAY_LENGTH(known); i++)
        if (known[i].kinds & FOR(kind))
            accepted[count++] = known[i].option;
    for (int option; (option = getopt_long(argc, argv, ":hq", accepted, NULL)) != -1;) {
        if (option == 'h')
            return cli_help(command);
        if (option == '?' || option == ':')
            return cli_option_error(command, option, argv);
        if (option == OPTION_AGE && !cli_parse_duration(optarg, &query->age_ns))
            return cli_usage_error(command, "%s takes " CLI_DURATION_USAGE ", not '%s'",
                                   kind == QUERY_LOG ? "--since" : "--max-age", optarg);
        /* No age at all is a bound too. */
        query->age_ns += option == OPTION_AGE && !query->age_ns;
        if (option == OPTION_EXCLUDE)
            filter_add(&query->filter, optarg);
        if (option == OPTION_PASSFILE)
            query->passfile = optarg;
        query->cross_mounts |= option == OPTION_CROSS_MOUNTS;
        query->json |= option == OPTION_JSON;
        query->prometheus |= option == OPTION_PROMETHEUS;
        query->quiet |= option == 'q';
    }
    if (query->json && query->prometheus)
        return cli_usage_error(command, "--json and --prometheus cannot go together");
    if (argc - optind != 1)
        return cli_usage_error(command, "exactly one path is needed");
    query->operand = argv[optind];
    return RUN;
}

int query_run(const struct command *command, enum query_kind kind, int argc, char **argv,
              int (*answer)(struct query *query))
{
    struct query query = {.location.fd = -1, .filter.globs = calloc((size_t)argc, sizeof(char *))};

    if (!query.filter.globs) {
        log_errno(-ENOMEM, "%s", command->name);
        return EXIT_ERROR;
    }

    int code = parse(&query, command, kind, argc, argv);
    if (code == RUN)
        code = answer(&query);
    catalog_close(&query.catalog);
    scope_close(&query.scope);
    if (query.has_backing)
        backing_close(&query.backing);
    volume_close(query.volume, true);
    io_close(query.location.fd);
    free((void *)query.filter.globs);
    return code;
}

/* It takes no lock, so that it works during a scrub. */
static const struct volume *unlock(struct unlocker *unlocker, int root_fd)
{
    struct query *query = CONTAINER_OF(unlocker, struct query, unlocker);
    struct passphrase_source source = passphrase_source(query->passfile);

    /* A link may have led out of the first volume. */
    if (query->volume && strcmp(query->volume->path, io_path(root_fd).text) != 0) {
        log_error("%s leads through two encrypted volumes; name the second", query->operand);
        return NULL;
    }
    if (!query->volume)
        volume_open_at(&query->volume, root_fd, VOLUME_LOOK, &source);
    return query->volume;
}

static bool open_backing(struct query *query)
{
    const struct scrub_location *location = &query->location;
    bool mounted = location->kind == TARGET_MOUNT;
    /* Metrics name no file. */
    bool needs_key = !mounted && (query->passfile || query->volume ||
                                  (!query->prometheus && volume_hides_names(location->fd)));

    if (mounted ? control_check_version(location->fd, &location->status) < 0
                : needs_key && !unlock(&query->unlocker, location->fd))
        return false;
    query->has_backing = true;

    int error = mounted
                    ? backing_open_mount(&query->backing, location->fd, location->status.backing)
                : query->volume ? backing_open_volume(&query->backing, query->volume)
                                : backing_open_root(&query->backing, location->fd);
    if (!error && catalog_open(&query->catalog, &query->backing.location, CATALOG_USE) != 0)
        return query_check(query);
    if (error || (error = scope_place(&query->scope, &query->backing, &query->catalog)))
        backing_log_failure(query->operand, error);
    return !error;
}

bool query_open(struct query *query)
{
    query->unlocker = (struct unlocker){unlock, query->cross_mounts};

    int error = scope_open(&query->scope, query->operand, &query->unlocker);
    if (!error)
        error = scrub_locate(query->scope.folder->fd, query->cross_mounts, &query->location);
    if (!error && query->location.kind == TARGET_BARE && !query->scope.exists)
        error = -ENOENT;
    if (error && error != UNLOCKER_FAILED)
        log_errno(error, "%s", query->operand);
    if (!error && query->location.kind == TARGET_BARE)
        scrub_log_no_volume(query->operand);
    return !error && query->location.kind != TARGET_BARE && open_backing(query);
}

bool query_check(const struct query *query)
{
    if (query->catalog.error)
        catalog_log_failure(&query->catalog, LOG_ERR);
    return !query->catalog.error;
}

void query_print_path(struct query *query, const char *path)
{
    char *shown = scope_show(&query->scope, path);
    char *text = shown ? text_escape(shown, TEXT_NAME) : NULL;

    if (text)
        fputs(text, stdout);
    else
        sql_fail(&query->catalog, -ENOMEM, NULL);
    free(text);
    free(shown);
}

void query_set_path(struct query *query, json_t *object, const char *key, const char *path)
{
    char *shown = scope_show(&query->scope, path);

    if (shown)
        json_set_name(object, key, shown);
    else
        sql_fail(&query->catalog, -ENOMEM, NULL);
    free(shown);
}
