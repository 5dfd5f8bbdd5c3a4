#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/json.h"
#include "cli/key_change.h"
#include "cli/passphrase.h"

struct key_options {
    const char *path, *label, *passfile, *new_passfile;
    bool recovery, json;
};

static int print_slot(const struct key_slot *slot, bool json)
{
    const char *kind = slot->is_recovery ? "recovery" : "passphrase";
    char *label = text_escape(slot->label, TEXT_NAME);

    if (!label) {
        log_errno(-ENOMEM, "%s", slot->label);
        return -ENOMEM;
    }
    if (json)
        json_print_line(json_pack("{so ss}", "label", json_name(slot->label), "kind", kind));
    else
        printf("%-10s %s\n", kind, label);
    free(label);
    return 0;
}

static int list(const struct key_options *options)
{
    struct volume *volume = NULL;
    struct keyfile file;
    int error = key_volume_open(&volume, options->path, VOLUME_LOOK);

    if (!error)
        error = keyfile_read(volume, &file);
    volume_close(volume, true);
    if (error)
        return error;

    int count = (int)file.slots.count;
    for (unsigned i = 0; i < file.slots.count && !error; i++)
        error = print_slot(&file.slots.at[i], options->json);
    /* A slot that is left in one copy still opens the volume. */
    for (unsigned i = 0; i < file.other.count && !error; i++) {
        if (keyfile_find_label(&file.slots, file.other.at[i].label) < 0) {
            error = print_slot(&file.other.at[i], options->json);
            count++;
        }
    }
    if (!error && options->json)
        json_print_line(json_pack("{s{si si}}", "summary", "slots", count, "exit", 0));
    return error;
}

/* Fills in the slot after the last, but for its key. */
static int describe_new_slot(struct key_slots *slots, const struct key_options *options)
{
    const char *stem = options->recovery ? "recovery" : "key";
    struct key_slot slot = {.is_recovery = options->recovery};

    stpcpy(slot.label, options->label ? options->label : stem);
    for (unsigned n = 2; !options->label && keyfile_find_label(slots, slot.label) >= 0; n++)
        snprintf(slot.label, sizeof(slot.label), "%s-%u", stem, n);
    if (slots->count == KEYFILE_MAX_SLOTS) {
        log_error("%s has 32 key slots, which is the most; remove one first", options->path);
        return -ENOSPC;
    }
    if (keyfile_find_label(slots, slot.label) >= 0) {
        log_error("%s has a slot '%s' already", options->path, slot.label);
        return -EEXIST;
    }
    slots->at[slots->count] = slot;
    return 0;
}

/* Past stdio, whose buffer is not locked in memory. */
static int print_recovery_key(struct passphrase *key, const char *label)
{
    key->text[key->length] = '\n';

    int written = io_result(write(STDOUT_FILENO, key->text, key->length + 1));
    if (written == (int)key->length + 1)
        return 0;
    log_errno(written < 0 ? written : -ENOSPC,
              "cannot print the recovery key, so nobody can use the new slot; remove it with "
              "`sumfs key remove --label %s`",
              label);
    return -EIO;
}

static int add(const struct key_options *options)
{
    struct key_change change;
    struct key_slots *slots = &change.file.slots;
    int error = key_change_begin(&change, options->path, options->passfile);
    unsigned index = slots->count;

    if (!error && !(error = describe_new_slot(slots, options)))
        error = options->recovery ? slot_new_recovery_key(change.fresh)
                                  : passphrase_choose(options->new_passfile, "--new-passfile",
                                                      change.volume->path, change.fresh);
    if (!error && !(error = key_change_set(&change, index)))
        error = key_change_store(&change);
    if (!error && options->recovery)
        error = print_recovery_key(change.fresh, slots->at[index].label);
    if (!error)
        log_notice("added the slot '%s' to %s", slots->at[index].label, change.volume->path);
    key_change_end(&change);
    return error;
}

/* Returns whether there was such a slot. */
static bool drop_slot(struct key_slots *slots, const char *label)
{
    int index = keyfile_find_label(slots, label);

    if (index >= 0)
        memmove(&slots->at[index], &slots->at[index + 1],
                (--slots->count - (unsigned)index) * sizeof(*slots->at));
    return index >= 0;
}

static int remove_slot(const struct key_options *options)
{
    struct key_change change;
    int error = key_change_begin(&change, options->path, options->passfile);
    bool found = drop_slot(&change.file.slots, options->label);

    found |= drop_slot(&change.file.other, options->label);
    if (!error && !found)
        log_error("%s has no slot '%s'; `sumfs key list` shows them", options->path,
                  options->label);
    else if (!error && !change.file.slots.count)
        log_error("'%s' is the last slot of %s, and nothing could be read without it",
                  options->label, options->path);
    if (!error)
        error = found && change.file.slots.count ? key_change_store(&change) : -EINVAL;
    if (!error)
        log_notice("removed the slot '%s' from %s", options->label, change.volume->path);
    key_change_end(&change);
    return error;
}

static bool is_label(const char *text)
{
    char *shown = text_escape(text, TEXT_MESSAGE);
    bool fits = *text && strlen(text) <= SLOT_LABEL_MAX_BYTES && shown && strcmp(shown, text) == 0;

    free(shown);
    return fits;
}

/* Returns what is wrong with the options for this action, or NULL. */
static const char *check(const char *action, const struct key_options *options)
{
    bool adds = strcmp(action, "add") == 0, lists = strcmp(action, "list") == 0;

    if (!adds && !lists && strcmp(action, "remove") != 0)
        return "the first word must be list, add or remove";
    if (!adds && (options->recovery || options->new_passfile))
        return "--recovery and --new-passfile are for add";
    if (options->recovery && options->new_passfile)
        return "--recovery and --new-passfile cannot go together";
    if (lists ? options->label != NULL : options->json)
        return lists ? "--label is for add and remove" : "--json is for list";
    if (adds && options->label && !is_label(options->label))
        return "a label is 1 to 64 bytes of UTF-8, with no control character";
    return adds || lists || options->label ? NULL : "remove needs --label";
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {
        {"label", required_argument, NULL, 'l'},
        {"passfile", required_argument, NULL, 'p'},
        {"new-passfile", required_argument, NULL, 'n'},
        {"recovery", no_argument, NULL, 'r'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct key_options options = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'h')
            return cli_help(&command_key);
        if (option == '?' || option == ':')
            return cli_option_error(&command_key, option, argv);
        options.label = option == 'l' ? optarg : options.label;
        options.passfile = option == 'p' ? optarg : options.passfile;
        options.new_passfile = option == 'n' ? optarg : options.new_passfile;
        options.recovery |= option == 'r';
        options.json |= option == 'j';
    }
    if (argc - optind != 2)
        return cli_usage_error(&command_key, "list, add or remove is needed, and one directory");

    const char *action = argv[optind], *problem = check(action, &options);
    if (problem)
        return cli_usage_error(&command_key, "%s", problem);
    options.path = argv[optind + 1];
    return (*action == 'l' ? list : *action == 'a' ? add : remove_slot)(&options) ? EXIT_ERROR : 0;
}

const struct command command_key = {
    .name = "key",
    .usage = "list DIR [--json]\n"
             "add DIR [--label NAME] [--new-passfile FILE | --recovery] [--passfile FILE]\n"
             "remove DIR --label NAME [--passfile FILE]",
    .summary = "List, add or remove the passphrases and recovery keys of an encrypted volume",
    .options = "  --label NAME         the slot's name, such as that of its holder\n"
               "  --passfile FILE      read a present passphrase from FILE, instead of asking\n"
               "  --new-passfile FILE  read the new one from FILE, instead of asking\n"
               "  --recovery           add a random recovery key, and print it\n"
               "  --json               print one JSON object a line\n",
    .run = run,
};
