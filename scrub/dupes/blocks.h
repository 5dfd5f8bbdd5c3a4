/* Equal blocks, found by sorting their csums. Too many for the memory go in ranges of csums. */
#ifndef SUMFS_SCRUB_DUPES_BLOCKS_H
#define SUMFS_SCRUB_DUPES_BLOCKS_H

#include "scrub/dupes/reflink.h"

/* reflinker may be NULL. Returns 0 or a negative errno. */
int blocks_report(struct dupe_files *files, struct reflinker *reflinker);

#endif
