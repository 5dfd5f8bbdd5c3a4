#include "base/log.h"

#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Room for two paths and the words between them. */
#define LINE_BYTES (3 * PATH_MAX)

static atomic_bool use_syslog;
static atomic_int threshold = LOG_INFO;

void log_to_syslog(void)
{
    openlog("sumfs", LOG_PID, LOG_DAEMON);
    use_syslog = true;
}

void log_set_threshold(int priority)
{
    threshold = priority;
}

void log_line(int priority, const char *format, ...)
{
    char raw[LINE_BYTES];
    va_list arguments;

    if (priority > threshold)
        return;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    char *line = text_escape(raw, TEXT_MESSAGE);
    if (use_syslog)
        syslog(priority, "%s", line ? line : "out of memory");
    else
        fprintf(stderr, "sumfs: %s\n", line ? line : "out of memory");
    free(line);
}

void log_errno(int error, const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_error("%s: %s", text, strerror(-error));
}
