#include "store/privileges.h"

#include <linux/xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/io.h"

struct privileges privileges_of(int fd)
{
    struct stat st;
    struct privileges privileges = {.mode = fstat(fd, &st) == 0 ? st.st_mode : 0};

    privileges.capability_bytes =
        fgetxattr(fd, XATTR_NAME_CAPS, &privileges.capability, sizeof(privileges.capability));
    return privileges;
}

int privileges_restore(int fd, const struct privileges *privileges)
{
    if ((privileges->mode & (S_ISUID | S_ISGID)) && fchmod(fd, privileges->mode & ALLPERMS) < 0)
        return io_error();
    if (privileges->capability_bytes <= 0)
        return 0;
    return io_result(fsetxattr(fd, XATTR_NAME_CAPS, &privileges->capability,
                               (size_t)privileges->capability_bytes, 0));
}
