#include "cli/dupes_report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/units.h"
#include "scrub/interrupt.h"

/*
 * Programs that read fdupes's lists know no escapes. But a name with a line break would read as
 * two others, so that is escaped, and marked with a backslash as sha1sum does.
 */
static void print_name(struct report *report, const char *path)
{
    bool is_marked = strpbrk(path, "\n\r") || *path == '\\';
    char *name = report->terminal ? text_escape(path, TEXT_NAME)
                 : is_marked      ? text_escape(path, TEXT_CHECKSUM)
                                  : strdup(path);

    if (name)
        printf("%s%s\n", is_marked ? "\\" : "", name);
    report->failed |= !name;
    free(name);
}

static void print_json_group(const char *const *paths, size_t count, uint64_t size)
{
    json_t *line = json_object(), *files = json_array();

    for (size_t i = 0; i < count; i++) {
        json_t *file = json_object();

        json_set_name(file, "path", paths[i]);
        json_array_append_new(files, file);
    }
    json_set_count(line, "size", size);
    json_set_count(line, "duplicate_bytes", size * (count - 1));
    json_object_set_new(line, "files", files);
    json_print_line(line);
}

void dupes_report_group(void *context, const char *const *paths, size_t count, uint64_t size)
{
    struct report *report = context;

    progress_lock_and_hide(report->progress);
    if (report->options->json) {
        print_json_group(paths, count, size);
    } else {
        for (size_t i = 0; i < count; i++)
            print_name(report, paths[i]);
        putchar('\n');
    }
    progress_unlock(report->progress);
}

void dupes_report_sharing(void *context, const char *path, uint64_t size, uint64_t shared_bytes)
{
    struct report *report = context;

    progress_lock_and_hide(report->progress);
    if (report->options->json) {
        json_t *line = json_object();

        json_set_name(line, "path", path);
        json_set_count(line, "size", size);
        json_set_count(line, "shared_bytes", shared_bytes);
        json_print_line(line);
    } else {
        printf("%" PRIu64 " ", shared_bytes);
        print_name(report, path);
    }
    progress_unlock(report->progress);
}

static void print_json_summary(const struct plan *plan, const struct totals *totals, int exit_code)
{
    const struct dupes_totals *dupes = &totals->dupes;
    json_t *summary = json_object();

    json_set_count(summary, "files", dupes->files);
    json_set_count(summary, "groups", dupes->groups);
    json_set_count(summary, "duplicates", dupes->duplicates);
    json_set_count(summary, "duplicate_bytes", dupes->duplicate_bytes);
    if (plan->dupes.reflink)
        json_set_count(summary, plan->dry_run ? "would_reflink_bytes" : "reflinked_bytes",
                       dupes->reflinked_bytes);
    json_set_count(summary, "corrupt", totals->statuses[STATUS_CORRUPT]);
    json_set_count(summary, "unreadable", totals->statuses[STATUS_UNREADABLE]);
    json_set_count(summary, "skipped", totals->skipped);
    json_set_count(summary, "errors", totals->errors);
    json_set_count(summary, "bytes_read", totals->bytes_read);
    if (plan->dupes.blocks)
        json_set_count(summary, "gpu_sorted", dupes->gpu_sorted);
    json_object_set_new(summary, "interrupted", json_boolean(interrupt_signal()));
    json_set_count(summary, "exit", (uint64_t)exit_code);
    json_print_line(json_pack("{so}", "summary", summary));
}

void dupes_report_summary(const struct report *report, const struct totals *totals, int exit_code)
{
    const struct plan *plan = &report->options->plan;
    const struct dupes_totals *dupes = &totals->dupes;

    if (interrupt_signal())
        log_error("interrupted by SIG%s; the list is incomplete", sigabbrev_np(interrupt_signal()));
    if (report->options->json) {
        print_json_summary(plan, totals, exit_code);
        return;
    }
    if (report->options->quiet || interrupt_signal() || (!dupes->files && exit_code == EXIT_ERROR))
        return;
    fflush(stdout);
    fprintf(stderr, "%" PRIu64 " duplicate %s%s among %" PRIu64 " %s; %s could be freed",
            dupes->duplicates, plan->dupes.blocks ? "block" : "file",
            dupes->duplicates == 1 ? "" : "s", dupes->files, dupes->files == 1 ? "file" : "files",
            units_size(dupes->duplicate_bytes).text);
    if (plan->dupes.reflink)
        fprintf(stderr, ", %s %s shared", units_size(dupes->reflinked_bytes).text,
                plan->dry_run ? "would be" : "is now");
    fprintf(stderr, "; %s read\n", units_size(totals->bytes_read).text);
}
