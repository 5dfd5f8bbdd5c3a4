#include "cli/tree.h"

static int run(int argc, char **argv)
{
    return tree_run(&command_accept, TASK_ACCEPT, argc, argv);
}

const struct command command_accept = {
    .name = "accept",
    .usage = "PATH... [OPTION...]",
    .summary = "Take a file's present content as right, or a missing file as lost",
    .options = TREE_RECORDING_HELP TREE_CHOICES_HELP TREE_READING_HELP TREE_OPTIONS_HELP,
    .run = run,
};
