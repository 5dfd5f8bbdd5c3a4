/* The second copy that a repair takes its bytes from. It is only ever read. */
#ifndef SUMFS_SCRUB_COPY_H
#define SUMFS_SCRUB_COPY_H

#include "scrub/target.h"

/* The copy of the tree, or of the one file. */
struct repair_source {
    const char *path;
    int fd; /* O_PATH */
    bool is_tree;
};

/* Logs its failure. */
int repair_source_open(struct repair_source *source, const char *path);

/* Returns an O_PATH descriptor of what has this path in the tree, or of the one file. */
int repair_source_find(const struct repair_source *source, const struct scrub_target *target,
                       const char *path);

struct copy_file {
    int fd; /* for the caller to close; negative after a failure */
    struct stat st;
    uint64_t size;                  /* of what copy_file_read gives */
    const struct scrub_target *key; /* whose key decrypts it; NULL if it is read as it is */
};

/* For a file of the target. The second words the error. */
int copy_file_open(struct copy_file *copy, const struct repair_source *source,
                   const struct scrub_target *target, const char *path);
const char *copy_strerror(int error);

/* Returns whether it is a backing file of the target's volume. If so, reads decrypt it. */
bool copy_file_decrypt(struct copy_file *copy, const struct scrub_target *target);

/* As io_read_at. */
ssize_t copy_file_read(const struct copy_file *copy, uint8_t *buffer, size_t length,
                       uint64_t offset);

#endif
