#include "kernels/device_error.h"

#include <stdarg.h>
#include <stdio.h>

void device_error_set(struct device_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    va_end(arguments);
}
