/* Adds up the sizes of a plan's files on a thread of its own, to tell the time that is left. */
#ifndef SUMFS_SCRUB_CENSUS_H
#define SUMFS_SCRUB_CENSUS_H

#include "scrub/plan.h"

struct census;

/* Returns NULL if it cannot count, as for names that come from a stream. The others accept that. */
struct census *census_start(const struct plan *plan);

/* Returns false until the count is complete. */
bool census_total(const struct census *census, uint64_t *bytes);

void census_stop(struct census *census);

#endif
