/*
 * A parity file in .sumfs: a region for each group, and holes for groups of zeros. It is untrusted,
 * and what cannot be read of it counts as damaged.
 */
#ifndef SUMFS_PARITY_FILE_H
#define SUMFS_PARITY_FILE_H

#include "parity/checks.h"
#include "parity/header.h"
#include "store/direct.h"
#include "store/record.h"

struct parity_file {
    struct volume *volume;
    struct file_keys keys;       /* its own, so that it can be used without the data file's lock */
    int fd;                      /* negative if there is none, in which case every read fails */
    struct direct_reader direct; /* its fd is negative if reads go through the page cache */
};

enum parity_access {
    PARITY_READ,
    PARITY_READ_DISK,
    PARITY_WRITE,
};

/* For the data file with these keys. It opens nothing. parity_file_close follows even a failure. */
int parity_file_init(struct parity_file *file, struct volume *volume, const struct file_keys *keys);
void parity_file_close(struct parity_file *file);

/* One that is missing, or that the disk cannot open, is no error: it stays without a descriptor. */
int parity_file_open(struct parity_file *file, const struct object_id *id,
                     enum parity_access access);
int parity_file_create(struct parity_file *file, const struct object_id *id, uid_t uid);

/* Finds a header of the group, which must have this csum unless that is NULL. */
bool parity_read_header(const struct parity_file *file, const struct group *group,
                        const uint64_t *csum, struct parity_header *header);

/* Returns whether they were all good. */
bool parity_read_checks(const struct parity_file *file, const struct parity_header *header,
                        struct checks *checks);

/* A parity shard that cannot be read comes back as zeros, for its check to judge. */
void parity_read_shards(const struct parity_file *file, const struct group *group, uint32_t first,
                        uint32_t count, uint8_t *shards);

/* Reads the whole region. Returns 1 if it is all as header says, 0 if not, or -ENOMEM. */
int parity_check_region(const struct parity_file *file, const struct group *group,
                        const struct parity_header *header);

/* The offset of the first group's content, from this offset on, that may have parity. */
uint64_t parity_next_group(const struct parity_file *file, const struct parity_layout *layout,
                           uint64_t offset);

/* Whether this much more parity would leave the disk room for people's own writes. */
bool parity_has_room(const struct volume *volume, uint64_t bytes);

int parity_write_region(const struct parity_file *file, const struct parity_header *header,
                        const struct checks *checks, const uint8_t *shards);
int parity_write_headers(const struct parity_file *file, const struct group *group,
                         const struct parity_header *header);

/* Frees a range of the file, which may be endless. What stays by failure only takes space. */
void parity_free_range(const struct parity_file *file, struct range range);

/* Into a new file, with its holes. */
int parity_copy(const struct parity_file *to, const struct parity_file *from,
                const struct parity_layout *layout);

#endif
