/* Why a path was passed over, or could not be worked on, in words. */
#ifndef SUMFS_CLI_REASONS_H
#define SUMFS_CLI_REASONS_H

#include "scrub/skip.h"

const char *reason_of_skip(enum skip_reason reason);
const char *reason_of_error(int error);

const char *reason_of_undecrypted(const char *path);

#endif
