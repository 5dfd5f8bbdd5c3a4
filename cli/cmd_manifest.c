#include "cli/tree.h"

static int run(int argc, char **argv)
{
    return tree_run(&command_manifest, TASK_LIST, argc, argv);
}

const struct command command_manifest = {
    .name = "manifest",
    .usage = "DIR|FILE... [--hash ALG[:ALG...]] [OPTION...]",
    .summary = "Print what each file should be, as sha1sum does",
    .options =
        "  --hash ALG         the digests to print: sha1, md5, sha256, sha512, blake3,\n"
        "                     crc32c, crc64nvme, and last etag or etag:SIZE\n"
        "  --base64           print them as object stores do\n" TREE_CHOICES_HELP TREE_READING_HELP
            TREE_OPTIONS_HELP,
    .run = run,
};
