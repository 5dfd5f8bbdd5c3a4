/* One-line messages to standard error or syslog. */
#ifndef SUMFS_BASE_LOG_H
#define SUMFS_BASE_LOG_H

#include <syslog.h>

void log_to_syslog(void);

/* Drops messages that are less urgent than this syslog priority. */
void log_set_threshold(int priority);

/* Control bytes in the text are escaped, so file names can be passed as they are. */
void log_line(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Logs the text and what the negative errno means. */
void log_errno(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_notice(...) log_line(LOG_NOTICE, __VA_ARGS__)

#endif
