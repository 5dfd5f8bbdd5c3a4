/* What follows -o. */
#ifndef SUMFS_CLI_MOUNT_OPTIONS_H
#define SUMFS_CLI_MOUNT_OPTIONS_H

#include "cli/cli.h"
#include "fs/fs.h"

struct mount_options {
    const struct command *command; /* whose help an error points to */
    struct fs_options fs;
    struct config_change settings; /* those that override the volume's */
    enum backend backend;
    bool remount;
    unsigned long given_flags; /* those of fs.flags that an option has set or cleared */
    const char *passfile;
    const char *unknown; /* the first option that nobody knows */
};

void mount_options_init(struct mount_options *options, const struct command *command);

/* Takes a list apart in place, and keeps pointers into it. Returns 0, or EXIT_ERROR once logged. */
int mount_options_parse(struct mount_options *options, char *list);

/* After the last list. Sets the default flags that no option has named. */
void mount_options_finish(struct mount_options *options, unsigned long defaults);

#endif
