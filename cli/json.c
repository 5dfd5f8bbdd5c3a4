#include "cli/json.h"

#include <stdio.h>
#include <stdlib.h>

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

void json_print_line(json_t *value)
{
    char *line = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);

    flockfile(stdout);
    /* Jansson leaves DEL as it is, and it is a control byte too. */
    for (const char *at = line ? line : "null"; *at; at++)
        if (*at == '\x7f')
            fputs("\\u007F", stdout);
        else
            putchar_unlocked(*at);
    putchar_unlocked('\n');
    funlockfile(stdout);
    free(line);
    json_decref(value);
}
