/* sumfs config: prints or changes a volume's settings. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "cli/cli.h"
#include "cli/config_source.h"
#include "cli/json.h"

static int parse_assignment(struct config_change *change, const char *word)
{
    size_t length = strcspn(word, "=");
    int key = config_key_by_name(word, length);

    if (!word[length])
        return cli_usage_error(&command_config, "expected KEY=VALUE, not '%s'", word);
    if (key < 0)
        return cli_usage_error(&command_config, "unknown setting '%.*s'", (int)length, word);
    if (!config_parse_value(change, key, word + length + 1))
        return cli_usage_error(&command_config, "bad setting '%s': expected %s", word,
                               config_expected(key).text);
    return 0;
}

static int change_mounted(const struct scrub_location *location, const char *path,
                          const struct config_change *change)
{
    int error = control_set_config(location->fd, change);

    if (error == -EROFS && location->status.read_only)
        log_error("%s is mounted read-only", path);
    else if (error == -EPERM)
        log_error("%s: only root, the user who mounted it and the owner of its top directory may "
                  "change its settings",
                  path);
    else if (error)
        log_error("cannot change the settings of %s: %s", path, config_strerror(error));
    else if (change->keys & ~CONFIG_KEY_BIT(CONFIG_PARITY))
        log_notice("stored; the running mount keeps its settings until it is mounted again%s",
                   change->keys & CONFIG_KEY_BIT(CONFIG_PARITY) ? ", but for parity" : "");
    return error;
}

static int change_unmounted(struct config_source *source, const char *path,
                            const struct config_change *change)
{
    struct scrub_location *location = &source->location;
    bool new_root = location->kind == TARGET_BARE;

    if (new_root && !source->named_directory) {
        log_error("%s is in no sumfs volume; name the directory that is to be the root", path);
        return -ENOTDIR;
    }

    int error = volume_change_config(location->fd, change);
    if (new_root && volume_is_root(location->fd))
        log_notice("made %s the root of a new volume", io_path(location->fd).text);
    location->kind = TARGET_VOLUME;
    return error;
}

static void print_json(const struct config *config)
{
    json_t *algs = json_array();

    for (unsigned i = 0; i < config->alg_count; i++)
        json_array_append_new(algs, json_string(digest_name(config->algs[i])));
    json_print_line(json_pack("{so si si}", config_key_name(CONFIG_HASH), algs,
                              config_key_name(CONFIG_BLOCK_SIZE), 1 << config->block_shift,
                              config_key_name(CONFIG_PARITY), (int)config->parity_percent));
}

static void print_text(const struct config *config)
{
    for (enum config_key key = 0; key < CONFIG_KEYS; key++)
        printf("%s=%s\n", config_key_name(key), config_format_value(config, key).text);
}

static int configure(struct config_source *source, const char *path,
                     const struct config_change *change, bool json)
{
    const struct scrub_location *location = &source->location;
    bool mounted = location->kind == TARGET_MOUNT;
    struct config_warnings warnings;
    struct config config;
    int error = mounted ? control_check_version(location->fd, &location->status) : 0;

    if (!error && change->keys)
        error = mounted ? change_mounted(location, path, change)
                        : change_unmounted(source, path, change);
    if (error)
        return error;

    /* Read after the change, so that only the lines which are still wrong get a warning. */
    error = config_source_read(source, &config, &warnings);
    config_source_log(source, error, &warnings);
    if (error)
        return error;
    if (location->kind == TARGET_BARE)
        log_notice("%s is in no sumfs volume; these are the defaults", path);
    if (json)
        print_json(&config);
    else if (!change->keys)
        print_text(&config);
    return 0;
}

static int run(int argc, char **argv)
{
    static const struct option names[] = {
        {"help", no_argument, NULL, 'h'}, {"json", no_argument, NULL, 'j'}, {0}};
    struct config_change change = {0};
    struct config_source source;
    bool json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", names, NULL)) != -1; json = true) {
        if (option == 'h')
            return cli_help(&command_config);
        if (option != 'j')
            return cli_option_error(&command_config, option, argv);
    }
    if (optind == argc)
        return cli_usage_error(&command_config, "a path is needed");
    for (int i = optind + 1; i < argc; i++)
        if (parse_assignment(&change, argv[i]))
            return EXIT_ERROR;

    const char *path = argv[optind];
    int error = config_source_find(&source, path);
    if (error) {
        log_errno(error, "%s%s", error == -EPROTO ? "cannot understand the daemon of " : "", path);
        return EXIT_ERROR;
    }
    error = configure(&source, path, &change, json);
    io_close(source.location.fd);
    return error ? EXIT_ERROR : 0;
}

const struct command command_config = {
    .name = "config",
    .usage = "PATH [KEY=VALUE...] [--json]",
    .summary = "Print or change a volume's settings, which mounts and commands take as defaults",
    .options =
        "  --json             print the settings as one JSON object\n"
        "\nSettings:\n"
        "  hash=ALG[:ALG...]  digests computed unasked, as the mount option (default: sha1)\n"
        "  block_size=SIZE    a power of two from 4K to 1M (default: 64K)\n"
        "  parity=N%          space for healing, from 0% to 50% (default: 0%); scrub builds it\n",
    .run = run,
};
