/* JSON output. */
#ifndef SUMFS_CLI_JSON_H
#define SUMFS_CLI_JSON_H

#include <jansson.h>

/* A file name as a string: itself if it is UTF-8, and otherwise escaped as on a terminal. */
json_t *json_name(const char *name);

/* Prints the value as one line of ASCII on standard output, and releases it. */
void json_print_line(json_t *value);

#endif
