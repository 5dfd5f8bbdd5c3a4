/* Groups of equal files. They have one size, one file csum and one strong digest. */
#ifndef SUMFS_SCRUB_DUPES_GROUPS_H
#define SUMFS_SCRUB_DUPES_GROUPS_H

#include "scrub/dupes/reflink.h"

/* Reads only the files that cannot be compared otherwise. reflinker may be NULL. 0 or -ENOMEM. */
int groups_report(struct dupe_files *files, struct reflinker *reflinker);

#endif
