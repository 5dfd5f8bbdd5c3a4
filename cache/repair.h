/*
 * Repair: bytes of a second copy in, and only those that match the stored digests written.
 *
 * Verify the file first. If it names damaged ranges, feed those of the copy. If it is corrupt with
 * none, it has no table that tells where: that is lost, or the file contradicts a whole-file
 * digest. Then feed the whole copy, from which the table is learnt if the copy is right, and verify
 * and repair again. Verify once more to learn the outcome.
 */
#ifndef SUMFS_CACHE_REPAIR_H
#define SUMFS_CACHE_REPAIR_H

#include "cache/file.h"
#include "store/claims.h"

struct repair_request {
    bool dry_run;          /* changes nothing */
    bool with_parity;      /* the copy only makes up what parity lacks; -ENODATA without any */
    struct claim expected; /* if it has algs, this says what the file should be, not its record */
    uint64_t copy_size;    /* counts only with expected */
};

struct repair_outcome {
    uint64_t blocks_written;
    uint64_t right_bytes; /* of the copy's blocks that match the table, or that it does not know */
    bool learnt;          /* the whole copy is right, and has given the file its table */
};

struct file_repair;

/*
 * The file was got with FILE_WRITE, unless for a dry run. Gives -ENODATA for a new or changed file
 * of which nothing is expected.
 */
int file_repair_begin(struct file_repair **out, struct file *file,
                      const struct repair_request *request);

/* Takes pieces of any length, in rising order. A block counts only if all of it is fed. */
int file_repair_feed(struct file_repair *repair, uint64_t offset, const void *data, size_t length);

/* Restores size and mtime, syncs, and frees repair. */
int file_repair_end(struct file_repair *repair, struct repair_outcome *outcome);

#endif
