/* Where a volume's file is now, for messages. */
#ifndef SUMFS_STORE_HIDDEN_DESCRIBED_PATH_H
#define SUMFS_STORE_HIDDEN_DESCRIBED_PATH_H

#include "base/io.h"
#include "store/volume.h"

/* volume may be NULL. The second gives a path with hidden names as it is stored too. */
struct io_path decrypted_path(const struct volume *volume, int fd);
struct io_path described_path(const struct volume *volume, int fd);

#endif
