/* What all the commands that work on trees do, from their arguments to their exit code. */
#ifndef SUMFS_CLI_TREE_H
#define SUMFS_CLI_TREE_H

#include "cli/tree_options.h"

/* After an interrupt it stores what was finished, and then dies of the signal. */
int tree_run(const struct command *command, enum task task, int argc, char **argv);

#endif
