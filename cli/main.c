/* Sets the process up, and picks the command. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/cmd_mount.h"

/*
 * To release 1, the names of later commands were directories to mount. They still are, where the
 * mount point is one that no such command has any use for.
 */
static const struct {
    const struct command *command;
    bool in_release_1;
    const char *heading; /* in the help, of the group that begins here */
} commands[] = {
    {&command_config, false, "Keep files safe"},
    {&command_scrub, false, NULL},
    {&command_health, false, NULL},
    {&command_repair, true, NULL},
    {&command_mount, true, "Mount"},
    {&command_unmount, true, NULL},
    {&command_status, true, NULL},
    {&command_diff, false, "See what has happened"},
    {&command_log, false, NULL},
    {&command_scan, true, "Record and check by hand"},
    {&command_verify, true, NULL},
    {&command_manifest, true, NULL},
    {&command_accept, true, NULL},
    {&command_forget, true, NULL},
    {&command_dupes, false, "Free space"},
    {&command_init, true, "Encrypt"},
    {&command_passwd, true, NULL},
    {&command_key, false, NULL},
};

static int print_help(void)
{
    puts("Usage: sumfs [mount] BACKING MOUNTPOINT [-f] [-o OPT,...]\n"
         "       sumfs COMMAND [ARGUMENT...]\n"
         "       sumfs --help | --version\n\n"
         "Mounts an ordinary directory, and keeps checksums for every file in it.");
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (commands[i].heading)
            printf("\n%s:\n", commands[i].heading);
        printf("  %-9s %s\n", commands[i].command->name, commands[i].command->summary);
    }
    puts("\nSee 'sumfs COMMAND --help' for a command's options, and sumfs(1) for the rest.");
    return 0;
}

static void prepare_process(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    /* Grows the descriptor table now: once there are threads, each doubling stalls them. */
    io_close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 1000));
    /* Buffers of 1 or 2 MiB come and go with each request: mapping them anew costs page faults. */
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    /* With it, libfuse 3.18 would take requests by a way that bypasses fs/fuse_compat.c. */
    unsetenv("FUSE_URING_ENABLE");
    opterr = 0;
}

static int dispatch(int argc, char **argv)
{
    if (cli_is_mount_helper())
        return command_mount.run(argc, argv);
    if (argc < 2) {
        log_error("a command, or a directory and a mount point, is needed; see 'sumfs --help'");
        return EXIT_ERROR;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_help();
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts("sumfs " SUMFS_VERSION);
        return 0;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        if (strcmp(argv[1], commands[i].command->name) == 0)
            return !commands[i].in_release_1 && mount_is_meant(argc, argv)
                       ? command_mount.run(argc, argv)
                       : commands[i].command->run(argc - 1, argv + 1);
    if (argc == 2 && argv[1][0] != '-' && access(argv[1], F_OK) < 0 && errno == ENOENT) {
        log_error("'%s' is neither a command nor a directory; see 'sumfs --help'", argv[1]);
        return EXIT_ERROR;
    }
    return command_mount.run(argc, argv);
}

int main(int argc, char **argv)
{
    prepare_process();

    int code = dispatch(argc, argv);
    if (fflush(stdout) == EOF)
        log_errno(-errno, "cannot write to standard output");
    else if (ferror(stdout))
        log_error("cannot write to standard output");
    return ferror(stdout) ? EXIT_ERROR : code;
}
