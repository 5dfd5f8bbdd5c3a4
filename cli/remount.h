/* mount -o remount: changes what the kernel enforces, while the daemon goes on as it was started.
 */
#ifndef SUMFS_CLI_REMOUNT_H
#define SUMFS_CLI_REMOUNT_H

#include "cli/mount_options.h"

/* Logs its failure. */
int remount(const char *point, const struct mount_options *options);

#endif
