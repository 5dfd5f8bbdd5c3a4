/* One regular file being worked on: here through the cache, or in a mount through its daemon. */
#ifndef SUMFS_SCRUB_SUBJECT_H
#define SUMFS_SCRUB_SUBJECT_H

#include "cache/mend.h"
#include "cache/pass.h"
#include "scrub/site.h"

struct subject {
    struct site *site;
    struct inode inode; /* O_PATH */
    struct stat st;
    struct file *file; /* once attached, unless in a mount */
    int control_fd;    /* once attached, in a mount */
    struct mend *mend;
};

/*
 * Finds the file without opening it. Gives -ENOENT also if it is no longer a regular file, and
 * -EXDEV if another filesystem is mounted on it. Call subject_close whatever this returns.
 */
int subject_find(struct subject *subject, struct site *site, int directory_fd, const char *name);

/* Needed by the calls below. */
int subject_attach(struct subject *subject);

void subject_close(struct subject *subject);

/* Whether the caller may replace what is recorded, or mend the file. */
bool subject_is_ours(const struct subject *subject);

/* The size of the content, which on an encrypted volume is not that of the backing file. */
uint64_t subject_size(const struct subject *subject);

/* These work as pass_run and the mend calls do. */
int subject_pass(struct subject *subject, const struct pass_request *request,
                 struct pass_result *result);
int subject_mend_begin(struct subject *subject);
int subject_mend_feed(struct subject *subject, uint64_t offset, const uint8_t *data, size_t length);
int64_t subject_mend_end(struct subject *subject);

#endif
