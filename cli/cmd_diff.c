#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "catalog/diff.h"
#include "cli/query.h"
#include "cli/reasons.h"
#include "scrub/inventory.h"
#include "store/record_xattr.h"

static const char *const difference_names[DIFFERENCES] = {
    [DIFFERENCE_ADDED] = "added",
    [DIFFERENCE_REMOVED] = "removed",
    [DIFFERENCE_CHANGED] = "changed",
    [DIFFERENCE_MOVED] = "moved",
};

struct diff_report {
    struct query *query;
    struct lookup lookup;
    uint64_t counts[DIFFERENCES], differences, skipped, undecrypted, errors;
};

static void note_file(void *context, const char *path, const struct catalog_row *row,
                      const struct file_stat *stat)
{
    diff_note(&((struct diff_report *)context)->query->catalog, path, row, stat);
}

static void note_failure(void *context, const char *shown, int error)
{
    ((struct diff_report *)context)->errors++;
    log_error("%s: %s", shown, reason_of_error(error));
}

static void note_skip(void *context, const char *shown, enum skip_reason reason)
{
    ((struct diff_report *)context)->skipped++;
    log_warning("skipped %s: %s", shown, reason_of_skip(reason));
}

static void note_undecrypted(void *context, const char *shown)
{
    ((struct diff_report *)context)->undecrypted++;
    log_warning("%s: %s", shown, reason_of_undecrypted(shown));
}

/* An encrypted record can be read only where the command has unlocked the volume itself. */
static unsigned read_record(void *context, const char *path, struct digests *digests)
{
    struct diff_report *report = context;
    struct inode inode = {.fd = -1};
    struct file_keys keys = {0};
    struct record_entries entries;
    struct record record;
    struct stat st;

    if (lookup_parent(&report->lookup, path) == 0)
        inode.fd =
            openat(report->lookup.folder->fd, basename(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);

    int error = inode.fd < 0 || fstat(inode.fd, &st) < 0 ? io_error() : 0;
    if (!error) {
        inode.key = inode_key_of(&st);
        error = record_load(inode, volume_key(report->query->volume), &keys, &record, &entries);
    }
    keys_clear(&keys);
    io_close(inode.fd);
    if (error || !record_mtime_matches(record.mtime, st.st_mtim))
        return 0;
    *digests = record.whole;
    return record.whole_algs;
}

static void print_difference(void *context, enum difference difference, const char *path,
                             const char *old_path)
{
    struct diff_report *report = context;
    struct query *query = report->query;

    report->counts[difference]++;
    report->differences++;
    if (query->json) {
        json_t *line = json_pack("{ss}", "status", difference_names[difference]);

        query_set_path(query, line, "path", path);
        if (old_path)
            query_set_path(query, line, "old_path", old_path);
        json_print_line(line);
        return;
    }
    printf("%s ", difference_names[difference]);
    if (old_path) {
        query_print_path(query, old_path);
        fputs(" -> ", stdout);
    }
    query_print_path(query, path);
    putchar('\n');
}

static void print_json_summary(const struct diff_report *report, int exit_code)
{
    json_t *summary = json_object();

    for (enum difference difference = 0; difference < DIFFERENCES; difference++)
        json_set_count(summary, difference_names[difference], report->counts[difference]);
    json_set_count(summary, "skipped", report->skipped);
    json_set_count(summary, "errors", report->errors);
    json_set_count(summary, "exit", (uint64_t)exit_code);
    json_print_line(json_pack("{so}", "summary", summary));
}

static int answer(struct query *query)
{
    struct diff_report report = {.query = query};

    if (!query_open(query))
        return EXIT_ERROR;
    if (!query->scope.exists && !scope_has_rows(&query->scope, &query->catalog))
        note_failure(&report, query->operand, -ENOENT);
    report.lookup = backing_lookup(&query->backing, query->cross_mounts);
    diff_begin(&query->catalog);
    inventory_take(&(struct inventory){.scope = &query->scope,
                                       .catalog = &query->catalog,
                                       .filter = &query->filter,
                                       .cross_mounts = query->cross_mounts,
                                       .file = note_file,
                                       .fail = note_failure,
                                       .skip = note_skip,
                                       .undecrypted = note_undecrypted,
                                       .context = &report});
    diff_finish(&query->catalog, &(struct diff_visitor){read_record, print_difference, &report});
    lookup_clear(&report.lookup);
    report.errors += !query_check(query);

    int exit_code = report.errors                              ? EXIT_ERROR
                    : report.differences || report.undecrypted ? EXIT_NOTICE
                                                               : 0;
    if (query->json && (exit_code || !query->quiet))
        print_json_summary(&report, exit_code);
    return exit_code;
}

static int run(int argc, char **argv)
{
    return query_run(&command_diff, QUERY_DIFF, argc, argv, answer);
}

const struct command command_diff = {
    .name = "diff",
    .usage = "PATH [OPTION...]",
    .summary = "Show what was added, removed, changed or moved since the last scrub or scan",
    .options = "  --exclude GLOB     leave out files and folders whose name or path matches\n"
               "  --json             print one JSON object a line\n" QUERY_OPTIONS_HELP,
    .run = run,
};
