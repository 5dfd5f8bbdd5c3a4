/*
 * The wire format between commands and a mount's daemon: ioctls on a descriptor inside the mount.
 *
 * Both ends run on one machine, so integers are in its byte order, but they may be different
 * builds, since a mount outlives an upgrade. Hence every field has a fixed width, no struct has
 * implicit padding, and every number here is independent of the program's own enums. Reserved
 * fields, unknown flags and unused room must be zero. control/codec.h converts and validates.
 *
 * STATUS, DAMAGED and SYNC are frozen: they are the same in every version, so that any sumfs can
 * recognise, inspect and unmount the mount of any other. Each other request starts with a
 * wire_header, and gets EPROTONOSUPPORT unless its number, size and version are the daemon's.
 * Raise CONTROL_VERSION with any change to their layout or meaning.
 */
#ifndef SUMFS_CONTROL_PROTOCOL_H
#define SUMFS_CONTROL_PROTOCOL_H

#include <stdint.h>
#include <sys/ioctl.h>

#define CONTROL_VERSION 2

#define WIRE_PATH_BYTES 4096
#define WIRE_ALGS 16 /* an algorithm goes by its id in the stored format; a set, by those bits */
#define WIRE_DIGEST_BYTES 64
#define WIRE_RANGES 64

enum wire_backend {
    WIRE_BACKEND_AUTO = 0,
    WIRE_BACKEND_CUDA = 1,
    WIRE_BACKEND_CPU = 2,
    WIRE_BACKEND_XXHASH = 3,
};

enum wire_goal {
    WIRE_GOAL_VERIFY = 0,
    WIRE_GOAL_VERIFY_QUICK = 1,
    WIRE_GOAL_COMPARE = 2,
    WIRE_GOAL_LIST = 3,
    WIRE_GOAL_QUERY = 4,
    WIRE_GOAL_SCAN = 5,
    WIRE_GOAL_SCAN_CHANGED = 6,
    WIRE_GOAL_ACCEPT = 7,
    WIRE_GOAL_HEAL = 8,
    WIRE_GOAL_PROTECT = 9,
    WIRE_GOAL_PEEK = 10,
};

enum wire_file_status {
    WIRE_FILE_OK = 0,
    WIRE_FILE_CORRUPT = 1,
    WIRE_FILE_UNREADABLE = 2,
    WIRE_FILE_MISSING = 3,
    WIRE_FILE_CHANGED = 4,
    WIRE_FILE_NEW = 5,
    WIRE_FILE_UNVERIFIED = 6,
    WIRE_FILE_UNPROTECTED = 7,
    WIRE_FILE_HEALED = 8,
};

/* Frozen. Strings end in a NUL. */
struct wire_status {
    int32_t pid;
    uint8_t encrypted, read_only;
    uint16_t version; /* the daemon's CONTROL_VERSION; that of version 1 leaves it 0 */
    uint32_t algs;
    uint32_t block_bytes;
    uint64_t damaged_count;
    uint32_t backend;
    uint32_t reserved;
    uint64_t queue_depth, gpu_bytes, cpu_bytes, gpu_cipher_bytes;
    char device[64];
    char gpu_failure[192];
    char backing[WIRE_PATH_BYTES];
};

/* Frozen. The command sets index, and the daemon path. */
struct wire_damaged {
    uint64_t index;
    char path[WIRE_PATH_BYTES];
};

struct wire_header {
    uint32_t version;
    uint32_t reserved;
};

struct wire_digests {
    uint32_t algs; /* the values that are present */
    uint32_t reserved;
    uint8_t of[WIRE_ALGS][WIRE_DIGEST_BYTES];
};

#define WIRE_PASS_CACHED 1U
#define WIRE_PASS_KEEPS_EVIDENCE 2U /* ignored unless it comes from the file's owner or root */
#define WIRE_PASS_MAY_BE_EDITED 4U
#define WIRE_PASS_TRUSTS_HEADERS 8U
#define WIRE_PASS_UNATTENDED 16U
#define WIRE_PASS_READS_DISK 32U
#define WIRE_PASS_NEEDS_CSUM 64U
#define WIRE_PASS_FLAGS 127U

struct wire_pass_request {
    uint32_t goal;
    uint32_t flags;
    uint32_t algs;
    uint32_t reserved;
    struct wire_digests expected;
};

#define WIRE_RESULT_RECORDED 1U
#define WIRE_RESULT_UNEXPECTED 2U
#define WIRE_RESULT_RECORD_DAMAGED 4U
#define WIRE_RESULT_MATCHES_RECORD 8U
#define WIRE_RESULT_HEALED 16U
#define WIRE_RESULT_REPAIRABLE 32U
#define WIRE_RESULT_HAS_PARITY 64U
#define WIRE_RESULT_FLAGS 127U

enum wire_claim {
    WIRE_CLAIM_NONE = 0,
    WIRE_CLAIM_EVIDENCE = 1,
    WIRE_CLAIM_SHATAG = 2,
    WIRE_CLAIM_DIGEST_XATTR = 3,
    WIRE_CLAIM_CATALOG = 4,
};

struct wire_range {
    uint64_t start, end; /* end is exclusive */
};

struct wire_pass_result {
    uint32_t status;
    uint32_t flags;
    uint64_t size;
    uint64_t bytes_read;
    struct wire_digests digests;
    uint32_t damage_count;
    uint32_t contradicts;
    struct wire_range damage[WIRE_RANGES]; /* in rising order */
    uint64_t bytes_left;
    int64_t mtime_seconds, mtime_nanoseconds;
    uint64_t file_csum, block_shift;
    uint64_t device, inode, number;
};

/* As struct pass_bounds. Both ends have the same monotonic clock. */
struct wire_pass_bounds {
    uint64_t bytes_per_second, end_ns, size_below;
    struct wire_range part;
};

/* A request has all but the result, and a reply only that. */
struct wire_pass {
    struct wire_header header;
    struct wire_pass_request request;
    struct wire_pass_result result;
    struct wire_pass_bounds bounds;
};

#define WIRE_REPAIR_DRY_RUN 1U
#define WIRE_REPAIR_WITH_PARITY 2U
#define WIRE_REPAIR_FLAGS 3U

/* Without it, the first of the two requests below begins a repair with no flag and no digest. */
struct wire_repair_begin {
    struct wire_header header;
    uint32_t flags;
    uint32_t reserved;
    uint64_t copy_size;
    struct wire_digests expected;
};

/* As much as fits under WIRE_MAX_BYTES. */
#define WIRE_REPAIR_BYTES 8160

struct wire_repair_feed {
    struct wire_header header;
    uint64_t offset;
    uint32_t length;
    uint32_t reserved;
    uint8_t data[WIRE_REPAIR_BYTES];
};

/* A request has only the header. */
struct wire_repair_end {
    struct wire_header header;
    uint64_t blocks_written;
    uint64_t right_bytes;
    uint32_t learnt; /* 0 or 1 */
    uint32_t reserved;
};

#define WIRE_KEY_HASH 1U
#define WIRE_KEY_BLOCK_SIZE 2U
#define WIRE_KEY_PARITY 4U

struct wire_settings {
    uint32_t keys; /* the settings that are present */
    uint32_t block_bytes;
    uint32_t parity_percent;
    uint32_t alg_count;
    uint8_t algs[WIRE_ALGS]; /* ids, in the user's order */
};

#define WIRE_WARNINGS 8
#define WIRE_WARNING_BYTES 192

/* A request has only the header. A reply has every setting. */
struct wire_config_get {
    struct wire_header header;
    struct wire_settings settings;
    uint32_t warning_count;
    uint32_t reserved;
    char warnings[WIRE_WARNINGS][WIRE_WARNING_BYTES];
};

struct wire_config_set {
    struct wire_header header;
    struct wire_settings settings;
};

#define WIRE_PARITY_HASTEN 1U

/* A request has only the header and flags, and a reply no flags. */
struct wire_parity {
    struct wire_header header;
    uint32_t flags;
    uint32_t reserved;
    uint64_t files_left, bytes_left;
    uint64_t gpu_bytes;
};

#define WIRE_CATALOG_FLUSH 1U     /* first commit all changes to names that have begun */
#define WIRE_CATALOG_SEND_ROOT 2U /* send the backing root's descriptor to the socket */
#define WIRE_CATALOG_FLAGS 3U
#define WIRE_CATALOG_KEY_BYTES 64

/* A request has only the first three fields, and a reply only the rest. */
struct wire_catalog {
    struct wire_header header;
    uint32_t flags;
    uint32_t socket; /* the five hex digits of a datagram socket's autobound name */
    uint64_t root_device, root_number;
    uint8_t key[WIRE_CATALOG_KEY_BYTES];      /* to the catalogue of an encrypted volume */
    uint8_t name_key[WIRE_CATALOG_KEY_BYTES]; /* to its names; zeros unless it hides them */
    char path[WIRE_PATH_BYTES];               /* of the directory that was asked, from the root */
};

#define WIRE_CSUMS 1000

/* A request has only the header and first. */
struct wire_csums {
    struct wire_header header;
    uint64_t first;
    uint32_t count, block_shift;
    uint64_t bytes_read;
    uint64_t at[WIRE_CSUMS];
};

#define WIRE_PAGE_BYTES 4096

/* A request has a cipher page of any of the volume's files, and the reply starts with its content.
 */
struct wire_decrypt {
    struct wire_header header;
    uint64_t index;
    uint8_t page[WIRE_PAGE_BYTES];
};

/* Holds any request, and then its reply. */
union wire_message {
    struct wire_status status;
    struct wire_damaged damaged;
    struct wire_pass pass;
    struct wire_repair_begin repair_begin;
    struct wire_repair_feed repair_feed;
    struct wire_repair_end repair_end;
    struct wire_config_get config_get;
    struct wire_config_set config_set;
    struct wire_parity parity;
    struct wire_catalog catalog;
    struct wire_csums csums;
    struct wire_decrypt decrypt;
};

/* An ioctl's number holds its size, in only 13 bits on MIPS, PowerPC and SPARC. */
#define WIRE_MAX_BYTES 8191

/* Each size is the sum of the fields', which shows that the compiler added no padding. */
#define WIRE_ASSERT_SIZE(type, bytes)                                                              \
    _Static_assert(sizeof(struct type) == (bytes) && (bytes) <= WIRE_MAX_BYTES, #type)

WIRE_ASSERT_SIZE(wire_status, 4416);
WIRE_ASSERT_SIZE(wire_damaged, 4104);
WIRE_ASSERT_SIZE(wire_pass, 3248);
WIRE_ASSERT_SIZE(wire_repair_begin, 1056);
WIRE_ASSERT_SIZE(wire_repair_feed, 8184);
WIRE_ASSERT_SIZE(wire_repair_end, 32);
WIRE_ASSERT_SIZE(wire_config_get, 1584);
WIRE_ASSERT_SIZE(wire_config_set, 40);
WIRE_ASSERT_SIZE(wire_parity, 40);
WIRE_ASSERT_SIZE(wire_catalog, 4256);
WIRE_ASSERT_SIZE(wire_csums, 8032);
WIRE_ASSERT_SIZE(wire_decrypt, 4112);

#define CONTROL_TYPE 0xe5

/* On any file or directory. Other filesystems refuse them. */
#define CONTROL_STATUS _IOR(CONTROL_TYPE, 1, struct wire_status)
#define CONTROL_DAMAGED _IOWR(CONTROL_TYPE, 2, struct wire_damaged)
#define CONTROL_SYNC _IO(CONTROL_TYPE, 3)
#define CONTROL_CONFIG_GET _IOWR(CONTROL_TYPE, 7, struct wire_config_get)
#define CONTROL_CONFIG_SET _IOW(CONTROL_TYPE, 8, struct wire_config_set)
#define CONTROL_PARITY _IOWR(CONTROL_TYPE, 10, struct wire_parity)
#define CONTROL_CATALOG _IOWR(CONTROL_TYPE, 11, struct wire_catalog)
#define CONTROL_DECRYPT _IOWR(CONTROL_TYPE, 13, struct wire_decrypt)

/* On a regular file. */
#define CONTROL_PASS _IOWR(CONTROL_TYPE, 4, struct wire_pass)
#define CONTROL_CSUMS _IOWR(CONTROL_TYPE, 12, struct wire_csums)
#define CONTROL_REPAIR_BEGIN _IOW(CONTROL_TYPE, 9, struct wire_repair_begin)
#define CONTROL_REPAIR_FEED _IOW(CONTROL_TYPE, 5, struct wire_repair_feed)
#define CONTROL_REPAIR_END _IOWR(CONTROL_TYPE, 6, struct wire_repair_end)

#endif
