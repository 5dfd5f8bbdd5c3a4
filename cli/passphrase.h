/* Passphrases from a file's first line, or from the terminal without echo. Failures are logged. */
#ifndef SUMFS_CLI_PASSPHRASE_H
#define SUMFS_CLI_PASSPHRASE_H

#include "store/volume.h"

/* Reads file, or with NULL asks on the terminal. */
struct passphrase_source passphrase_source(const char *file);

/* The same for a passphrase that is being chosen, which the terminal is asked for twice. */
int passphrase_choose(const char *file, const char *option, const char *volume,
                      struct passphrase *out);

#endif
