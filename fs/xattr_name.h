/* What the name of an attribute asks of a mount. */
#ifndef SUMFS_FS_XATTR_NAME_H
#define SUMFS_FS_XATTR_NAME_H

#include "kernels/digest.h"

struct xattr_name {
    enum {
        NAME_ORDINARY, /* the file's own attribute */
        NAME_RESERVED, /* of a reserved form, with no value */
        NAME_WHOLE,
        NAME_BASE64,
        NAME_RAW,
        NAME_BLOCK,
        NAME_BLOCKS,
        NAME_BLOCK_SIZE,
        NAME_ETAG,
        NAME_VERIFY,
        NAME_PARITY,
        NAME_BACKING_PATH,
    } kind;
    enum digest_alg alg;
    uint64_t first, last; /* blocks */
    uint64_t part_bytes;  /* of an ETag */
    bool may_be_users;    /* it would be ordinary if the mount's hash did not name the algorithm */
};

/* algs are the mount's. */
struct xattr_name xattr_name_parse(const char *name, unsigned algs);

#endif
