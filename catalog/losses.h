/* What becomes of the files that a walk did not find. */
#ifndef SUMFS_CATALOG_LOSSES_H
#define SUMFS_CATALOG_LOSSES_H

#include "catalog/change.h"

/* Takes CHANGE_WALK_ENDED: files that turned up elsewhere are moved, and the rest are missing. */
void losses_settle(struct catalog *catalog, const struct change *change);

/* Whether any file is absent. It keeps its table and its parity until the loss is accepted. */
bool losses_outstanding(struct catalog *catalog);

/* Whether a loss or a change was accepted after this time. */
bool losses_accepted_since(struct catalog *catalog, int64_t since_ns);

#endif
