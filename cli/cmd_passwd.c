#include <getopt.h>

#include "base/log.h"
#include "cli/cli.h"
#include "cli/key_change.h"
#include "cli/passphrase.h"

static int change(const char *path, const char *passfile, const char *new_passfile)
{
    struct key_change change;
    int error = key_change_begin(&change, path, passfile);
    struct key_slot *slot = &change.file.slots.at[change.file.opened];
    bool was_recovery = slot->is_recovery;

    slot->is_recovery = false;
    if (!error)
        error =
            passphrase_choose(new_passfile, "--new-passfile", change.volume->path, change.fresh);
    if (!error && !(error = key_change_set(&change, change.file.opened)))
        error = key_change_store(&change);
    if (!error && was_recovery)
        log_warning("%s: the passphrase has replaced the recovery key '%s'; make a new one with "
                    "`sumfs key add --recovery`",
                    change.volume->path, slot->label);
    else if (!error && change.file.slots.count > 1)
        log_notice("changed the slot '%s' of %s", slot->label, change.volume->path);
    key_change_end(&change);
    return error;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"passfile", required_argument, NULL, 'p'},
        {"new-passfile", required_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *passfile = NULL, *new_passfile = NULL;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'p')
            passfile = optarg;
        else if (option == 'n')
            new_passfile = optarg;
        else
            return option == 'h' ? cli_help(&command_passwd)
                                 : cli_option_error(&command_passwd, option, argv);
    }
    if (argc - optind != 1)
        return cli_usage_error(&command_passwd, "exactly one directory is needed");
    return change(argv[optind], passfile, new_passfile) < 0 ? EXIT_ERROR : 0;
}

const struct command command_passwd = {
    .name = "passwd",
    .usage = "DIR [--passfile FILE] [--new-passfile FILE]",
    .summary = "Change a passphrase of an unmounted encrypted volume",
    .options = "  --passfile FILE      read the present passphrase from FILE, instead of asking\n"
               "  --new-passfile FILE  read the new one from FILE, instead of asking\n",
    .run = run,
};
