/*
 * The unlisted files that could be missing listed ones, under spellings too far off to be matched.
 * A scan must not record them, since that could take as right what the list would show to be
 * rotten. A needless guess only leaves a file new, so the guesses are generous.
 */
#ifndef SUMFS_SCRUB_LOOKALIKE_H
#define SUMFS_SCRUB_LOOKALIKE_H

#include "scrub/plan.h"
#include "scrub/spelling.h"

/* By inode, so that no hard link gets the file recorded. A zeroed one is empty. */
struct lookalikes {
    struct map files;
};

/* Walks the tree if a name is still missing after spellings_match. Returns 0 or -ENOMEM. */
int lookalikes_find(struct lookalikes *lookalikes, const struct plan *plan,
                    const struct spellings *spellings, const struct volume *volume, int top_fd);

/* The missing name that a file resembles, which the spellings own, or NULL. */
const char *lookalikes_get(const struct lookalikes *lookalikes, struct inode_key key);

void lookalikes_destroy(struct lookalikes *lookalikes);

#endif
