#include "cli/listing.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "manifest/manifest.h"

struct values {
    size_t count;
    struct listed_value {
        const char *name;
        char text[DIGEST_HEX_BYTES];
    } at[DIGEST_ALGS + 1];
};

bool listing_has_value(const struct plan *plan, const struct file_result *result)
{
    return (plan->algs & result->algs) || *result->etag.text;
}

static void gather(struct values *values, const struct tree_options *options,
                   const struct file_result *result)
{
    struct listed_value *value = values->at;

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (options->plan.algs & result->algs & DIGEST_BIT(alg)) {
            (options->base64 ? digest_base64 : digest_hex)(&result->digests, alg, value->text);
            value++->name = digest_name(alg);
        }
    if (*result->etag.text) {
        memcpy(value->text, result->etag.text, sizeof(result->etag.text));
        value++->name = "etag";
    }
    values->count = (size_t)(value - values->at);
}

void listing_add_to_json(const struct tree_options *options, const struct file_result *result,
                         json_t *line)
{
    struct values values;

    gather(&values, options, result);
    if (result->observed)
        json_set_count(line, "size", result->observation.size);
    for (size_t i = 0; i < values.count; i++)
        json_object_set_new(line, values.at[i].name, json_string(values.at[i].text));
}

/* A terminal also gets the control bytes escaped that sha1sum lets through. */
static bool print_for_terminal(const char *tag, const char *path, const char *value)
{
    const char *mark = strpbrk(path, "\\\n\r") ? "\\" : "";
    char *name = text_escape(path, TEXT_NAME);

    if (!name)
        return false;
    if (tag)
        printf("%s%s (%s) = %s\n", mark, tag, name, value);
    else
        printf("%s%s  %s\n", mark, value, name);
    free(name);
    return true;
}

bool listing_print(const struct tree_options *options, const char *path,
                   const struct file_result *result, bool terminal)
{
    const struct plan *plan = &options->plan;
    bool tagged = __builtin_popcount(plan->algs) + (plan->etag_part_bytes != 0) > 1;
    struct values values;

    /* To sha1sum, a bare "-" is standard input. */
    if (strcmp(path, "-") == 0)
        path = "./-";
    gather(&values, options, result);
    for (const struct listed_value *value = values.at; value < values.at + values.count; value++) {
        char tag[DIGEST_NAME_BYTES] = "";

        for (size_t i = 0; value->name[i]; i++)
            tag[i] = (char)toupper(value->name[i]);
        if (!terminal)
            manifest_write(stdout, tagged ? tag : NULL, path, value->text);
        else if (!print_for_terminal(tagged ? tag : NULL, path, value->text))
            return false;
    }
    return true;
}
