#include "catalog/location.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "store/meta_dir.h"

int catalog_locate(struct catalog_location *location, const struct volume *volume)
{
    /* The ids of files are random, so none has this one. */
    static const uint8_t id[FILE_ID_BYTES] = "sumfs catalogue";

    *location = (struct catalog_location){.volume = volume, .encrypted = volume->key != NULL};
    return volume->key ? keys_derive(&location->keys, volume->key, id) : 0;
}

void catalog_location_clear(struct catalog_location *location)
{
    keys_clear(&location->keys);
}

bool catalog_exists(const struct catalog_location *location)
{
    struct stat st;

    return fstatat(location->volume->meta_fd, META_CATALOG_NAME, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

int catalog_lock_scrub(const struct catalog_location *location)
{
    int fd = meta_file_open(location->volume, META_CATALOG_LOCK_NAME, O_RDWR);
    int error = fd < 0 ? fd : io_result(flock(fd, LOCK_EX | LOCK_NB));

    if (error)
        io_close(fd);
    return error ? error : fd;
}
