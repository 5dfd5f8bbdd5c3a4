#include "cli/metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* A label must be UTF-8, so the name is escaped as on a terminal, and that once more. */
static char *label_value(const char *path)
{
    char *text = text_escape(path, TEXT_NAME);
    char *value = text ? malloc(2 * strlen(text) + 1) : NULL;
    size_t length = 0;

    for (const char *at = text; value && *at; at++) {
        if (*at == '\\' || *at == '"')
            value[length++] = '\\';
        value[length++] = *at;
    }
    /* With or without a slash at its end, it is the same series. */
    while (length > 1 && value[length - 1] == '/')
        length--;
    if (value)
        value[length] = '\0';
    free(text);
    return value;
}

static void print_head(const char *name, const char *help)
{
    printf("# HELP sumfs_%s %s\n# TYPE sumfs_%s %s\n", name, help, name,
           strstr(name, "_total") ? "counter" : "gauge");
}

static void print_metric(const char *label, const char *name, uint64_t value, const char *help)
{
    print_head(name, help);
    printf("sumfs_%s{path=\"%s\"} %" PRIu64 "\n", name, label, value);
}

static uint64_t seconds_of(int64_t ns)
{
    return ns > 0 ? (uint64_t)ns / SECOND_NS : 0;
}

static void print_health(const char *label, const struct health *health)
{
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } metrics[] = {
        {"files", health->all.files, "Files in the catalogue."},
        {"size_bytes", health->all.bytes, "Size of those files."},
        {"damaged_files", health->damaged, "Files that are corrupt or unreadable."},
        {"missing_files", health->missing, "Files that are gone, and not accepted as lost."},
        {"changed_files", health->changed, "Files that were edited outside the mount."},
        {"unprotected_files", health->unprotected, "Files that lack the parity they should have."},
        {"parity_files", health->with_parity.files, "Files with current parity."},
        {"parity_covered_bytes", health->with_parity.bytes,
         "Size of the files with current parity."},
        {"healed_total", health->healed, "Times that parity has healed a file."},
        {"last_healed_timestamp_seconds", seconds_of(health->last_healed_ns),
         "When a file was last healed, or 0."},
        {"last_scrub_timestamp_seconds", seconds_of(health->last_scrub.started_ns),
         "When the last scrub began, or 0."},
        {"last_successful_scrub_timestamp_seconds",
         seconds_of(health->last_completed_scrub.ended_ns),
         "When a scrub last ended without an error, or 0."},
        {"oldest_verification_timestamp_seconds", seconds_of(health->oldest_verified_ns),
         "When the longest-unchecked file was verified, or 0 if one never was."},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(metrics); i++)
        print_metric(label, metrics[i].name, metrics[i].value, metrics[i].help);
    print_head("verified_bytes", "Size of the files by how long ago they were verified.");
    for (enum age age = 0; age < AGES; age++)
        printf("sumfs_verified_bytes{path=\"%s\",age=\"%s\"} %" PRIu64 "\n", label, age_names[age],
               health->by_age[age].bytes);
}

int metrics_print(const char *path, const struct health *health)
{
    char *label = label_value(path);

    if (!label)
        return -ENOMEM;
    print_metric(label, "up", health != NULL, "Whether the catalogue could be read.");
    if (health)
        print_health(label, health);
    free(label);
    return 0;
}
