#include "scrub/unlocker.h"

#include "base/io.h"
#include "scrub/target.h"

int unlocker_load(struct unlocker *unlocker, int fd, struct hidden_directory *directory)
{
    struct scrub_location location = {.fd = -1};
    bool hides = unlocker && scrub_locate(fd, unlocker->cross_mounts, &location) == 0 &&
                 location.kind == TARGET_VOLUME && volume_hides_names(location.fd);
    const struct volume *volume = hides ? unlocker->unlock(unlocker, location.fd) : NULL;

    io_close(location.fd);
    *directory = (struct hidden_directory){0};
    if (!hides)
        return 0;
    return volume_shows_names(volume) ? hidden_directory_load(directory, volume, fd)
                                      : UNLOCKER_FAILED;
}
