/* A tree's health in the text format of Prometheus. */
#ifndef SUMFS_CLI_METRICS_H
#define SUMFS_CLI_METRICS_H

#include "catalog/health.h"

/* health is NULL if it could not be had, which is then all that is printed. Returns 0 or -ENOMEM.
 */
int metrics_print(const char *path, const struct health *health);

#endif
