#include "cli/tree.h"

static int run(int argc, char **argv)
{
    return tree_run(&command_forget, TASK_FORGET, argc, argv);
}

const struct command command_forget = {
    .name = "forget",
    .usage = "DIR [OPTION...]",
    .summary = "Remove all that sumfs stored from a plain, unmounted volume",
    .options = TREE_OPTIONS_HELP,
    .run = run,
};
