/* What a pass tells the catalogue. */
#ifndef SUMFS_SCRUB_OBSERVATION_H
#define SUMFS_SCRUB_OBSERVATION_H

#include "cache/pass.h"
#include "catalog/change.h"

struct observation {
    struct finding finding;
    uint64_t size;
    int64_t mtime_ns;
};

/* Of remedies it knows only healing. */
struct observation observation_of(const struct pass_request *request,
                                  const struct pass_result *result);

#endif
