/* Pairing the files that are gone with those that came, by inode and then by digest. */
#ifndef SUMFS_CATALOG_MOVES_H
#define SUMFS_CATALOG_MOVES_H

#include "catalog/sql.h"

/*
 * Makes the empty temporary tables gone and came, for the caller to fill, and moves. A file that
 * came can be a copy of one that is gone only if its added_ns is not before the other's since_ns.
 * content is a fingerprint.
 */
void moves_begin(struct catalog *catalog);

/* Each adds to moves. A path is in one pair at most. */
void moves_pair_by_inode(struct catalog *catalog);
void moves_pair_by_digest(struct catalog *catalog);

#endif
