/* JSON output. */
#ifndef SUMFS_CLI_JSON_H
#define SUMFS_CLI_JSON_H

#include <jansson.h>
#include <stdint.h>

/* A file name as a string: itself if it is UTF-8, and otherwise escaped as on a terminal. */
json_t *json_name(const char *name);

/* Sets key to a file name, and for one that is not UTF-8 also KEY_hex to its bytes. */
void json_set_name(json_t *object, const char *key, const char *name);

void json_set_count(json_t *object, const char *key, uint64_t count);

/* These print the value as ASCII on standard output, and release it. flags are Jansson's. */
void json_print(json_t *value, size_t flags);
void json_print_line(json_t *value);

#endif
