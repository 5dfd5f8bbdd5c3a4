/* What `sumfs dupes` prints. */
#ifndef SUMFS_CLI_DUPES_REPORT_H
#define SUMFS_CLI_DUPES_REPORT_H

#include "cli/report.h"

/* For struct dupes_plan. The context is a struct report. */
void dupes_report_group(void *context, const char *const *paths, size_t count, uint64_t size);
void dupes_report_sharing(void *context, const char *path, uint64_t size, uint64_t shared_bytes);

void dupes_report_summary(const struct report *report, const struct totals *totals, int exit_code);

#endif
