#include "cli/tree.h"

static int run(int argc, char **argv)
{
    return tree_run(&command_dupes, TASK_DUPES, argc, argv);
}

const struct command command_dupes = {
    .name = "dupes",
    .usage = "PATH... [--blocks] [--reflink] [OPTION...]",
    .summary = "List equal files or blocks, from their stored digests",
    .options = "  --min-size SIZE    leave out smaller files\n"
               "  --blocks           count equal blocks, and list the files that have most\n"
               "  --memory SIZE      the most that --blocks uses for sorting\n"
               "  --reflink          store what is equal only once, on btrfs or XFS\n"
               "  --dry-run          say how much --reflink would share, and change "
               "nothing\n" TREE_CHOICES_HELP TREE_READING_HELP TREE_OPTIONS_HELP,
    .run = run,
};
