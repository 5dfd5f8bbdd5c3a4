#include "cli/units.h"

#include <stdio.h>

#include "base/clock.h"

struct units_text units_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    struct units_text size;
    int unit = 0;

    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(size.text, sizeof(size.text), "%.*f %s", unit > 0, value, units[unit]);
    return size;
}

struct units_text units_time(int64_t ns)
{
    time_t seconds = (time_t)(ns / (int64_t)SECOND_NS);
    struct units_text time;
    struct tm parts;

    strftime(time.text, sizeof(time.text), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
    return time;
}
