/* The files that catalogues hold to be damaged, under whatever name they have now. */
#ifndef SUMFS_SCRUB_DUPES_DAMAGED_H
#define SUMFS_SCRUB_DUPES_DAMAGED_H

#include "scrub/tracker.h"

/* It begins zeroed. The caller locks. */
struct damaged_files {
    struct map inodes;
    struct map targets; /* whose catalogues have been read */
};

/* Reads the target's catalogue, unless that was done before. Returns 0 or a negative errno. */
int damaged_files_load(struct damaged_files *damaged, const struct plan *plan,
                       struct scrub_target *target);

bool damaged_files_have(const struct damaged_files *damaged, const struct scrub_target *target,
                        const struct pass_result *file);

void damaged_files_clear(struct damaged_files *damaged);

#endif
