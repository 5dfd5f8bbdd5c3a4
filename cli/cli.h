/* The commands. Each takes its arguments with its own name first, and returns the exit code. */
#ifndef SUMFS_CLI_CLI_H
#define SUMFS_CLI_CLI_H

#include <stdbool.h>
#include <stdint.h>

enum {
    EXIT_DAMAGE = 1,
    EXIT_ERROR = 2,
    EXIT_NOTICE = 3,
};

struct command {
    const char *name;
    const char *usage;   /* what follows the name; one line for each form */
    const char *summary; /* one line */
    const char *options; /* the lines that --help prints for them */
    int (*run)(int argc, char **argv);
};

extern const struct command command_mount, command_unmount, command_status, command_scan,
    command_verify, command_manifest, command_repair, command_accept, command_forget, command_init,
    command_passwd, command_config, command_scrub, command_health, command_diff, command_log,
    command_dupes, command_key;

/* Prints the command's help, and returns 0. */
int cli_help(const struct command *command);

/* Logs one line that ends by pointing to --help, and returns EXIT_ERROR. */
int cli_usage_error(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same for what getopt_long has just refused, given opterr 0 and a leading ':'. */
int cli_option_error(const struct command *command, int option, char **argv);

/* Whether the program was run under the name that mount(8) looks for. */
bool cli_is_mount_helper(void);

/* Reads ALG[:ALG...] of strong algorithms. Returns the set, or 0 if that is not what it is. */
unsigned cli_parse_algs(const char *text);

#define CLI_DURATION_USAGE "a duration such as 90s, 30m, 4h or 7d"
bool cli_parse_duration(const char *text, uint64_t *ns);

#endif
