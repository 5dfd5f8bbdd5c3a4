/*
 * A full XFS refuses to change or even remove an attribute, which would leave no file writable. So
 * a mount sets a little space aside, and frees it for the moment of such a call. A process has one
 * reserve. Its lock is taken after all others.
 */
#ifndef SUMFS_STORE_RESERVE_H
#define SUMFS_STORE_RESERVE_H

#include "store/volume.h"

/* Takes what space it can get, if the volume needs a reserve. Call it before threads start. */
void reserve_open(const struct volume *volume);

/* Returns whether there is one. If so, reserve_refill must follow. */
bool reserve_release(void);
void reserve_refill(void);

/* Takes what it could not get before. */
void reserve_top_up(void);

#endif
