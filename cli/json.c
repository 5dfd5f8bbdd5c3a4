#include "cli/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

json_t *json_name(const char *name)
{
    if (text_is_utf8(name))
        return json_string(name);

    char *escaped = text_escape(name, TEXT_NAME);
    json_t *value = json_string(escaped);
    free(escaped);
    return value;
}

void json_set_name(json_t *object, const char *key, const char *name)
{
    json_object_set_new(object, key, json_name(name));
    if (text_is_utf8(name))
        return;

    char *hex_key = text_format("%s_hex", key), *hex = malloc(2 * strlen(name) + 1);
    if (hex)
        text_hex(hex, (const uint8_t *)name, strlen(name));
    json_object_set_new(object, hex_key, json_string(hex));
    free(hex_key);
    free(hex);
}

void json_set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

void json_print(json_t *value, size_t flags)
{
    char *line = json_dumps(value, flags | JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);

    flockfile(stdout);
    /* Jansson leaves DEL as it is, and it is a control byte too. */
    for (const char *at = line ? line : "null"; *at; at++)
        if (*at == '\x7f')
            fputs("\\u007F", stdout);
        else
            putchar_unlocked(*at);
    funlockfile(stdout);
    free(line);
    json_decref(value);
}

void json_print_line(json_t *value)
{
    flockfile(stdout);
    json_print(value, 0);
    putchar_unlocked('\n');
    funlockfile(stdout);
}
