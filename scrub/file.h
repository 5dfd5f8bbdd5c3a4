/* One regular file being worked on: here through the cache, or in a mount through its daemon. */
#ifndef SUMFS_SCRUB_FILE_H
#define SUMFS_SCRUB_FILE_H

#include "cache/etag.h"
#include "cache/pass.h"
#include "cache/repair.h"
#include "scrub/target.h"

struct scrub_file {
    struct scrub_target *target;
    struct inode inode; /* O_PATH, unless opened */
    bool opened;        /* for reading */
    struct stat st;
    bool mount_point;
    struct file *cached; /* once attached, unless in a mount */
    int control_fd;      /* once attached, in a mount */
    struct file_repair *repair;
    unsigned repair_flags; /* with which cached was got once more for it */
};

/* The user or a list named the file, so a bind mount from its own filesystem is followed. */
#define FIND_NAMED 1U
#define FIND_CROSS_MOUNTS 2U

/*
 * Finds a file that has just been seen to be regular. Gives -ENOENT also if it is no longer a
 * regular file, and RESULT_MOUNT_POINT or RESULT_OUTSIDE_VOLUME for a mount point that is not to be
 * followed. Call scrub_file_close whatever this returns.
 */
int scrub_file_find(struct scrub_file *file, struct scrub_target *target, int directory_fd,
                    const char *name, unsigned flags);

/* Needed by the calls below. */
int scrub_file_attach(struct scrub_file *file);

void scrub_file_close(struct scrub_file *file);

/* Whether the caller may replace what is recorded, or repair the file. */
bool scrub_file_is_ours(const struct scrub_file *file);

/* The size of the content, which on an encrypted volume is not that of the backing file. */
uint64_t scrub_file_size(const struct scrub_file *file);

/* A read does not say whether it has met damage or a bad sector. Returns 0 if result does. */
int scrub_file_explain_eio(struct scrub_file *file, struct pass_result *result);

/* These work as etag_compute, csums_get, pass_run and the repair calls do. */
int scrub_file_etag(struct scrub_file *file, uint64_t part_bytes, struct etag *out);
int scrub_file_csums(struct scrub_file *file, uint64_t from, struct block_csums *out);
int scrub_file_pass(struct scrub_file *file, const struct pass_request *request,
                    struct pass_result *result);
int scrub_file_repair_begin(struct scrub_file *file, const struct repair_request *request);
int scrub_file_repair_feed(struct scrub_file *file, uint64_t offset, const uint8_t *data,
                           size_t length);
int scrub_file_repair_end(struct scrub_file *file, struct repair_outcome *outcome);

#endif
