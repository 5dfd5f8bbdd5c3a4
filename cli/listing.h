/* What `sumfs manifest` prints of one file: a value for each algorithm, and for the ETag. */
#ifndef SUMFS_CLI_LISTING_H
#define SUMFS_CLI_LISTING_H

#include "cli/json.h"
#include "cli/tree_options.h"

/* Whether there is any value. Damage may have left none. */
bool listing_has_value(const struct plan *plan, const struct file_result *result);

void listing_add_to_json(const struct tree_options *options, const struct file_result *result,
                         json_t *line);

/* Returns false when out of memory. */
bool listing_print(const struct tree_options *options, const char *path,
                   const struct file_result *result, bool terminal);

#endif
