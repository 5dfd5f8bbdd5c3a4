/*
 * The compact form of a record, for a plain file of one block. It fits into an inode of ext4, which
 * saves a cold file one of its two disk reads. sumfs-format(5) gives the bytes. No I/O.
 */
#ifndef SUMFS_STORE_COMPACT_RECORD_H
#define SUMFS_STORE_COMPACT_RECORD_H

#include "store/record.h"

/*
 * An inode of 256 bytes has room for a value of 60 under the record's name, and the head and the
 * seal take 10. The length never varies, so one compact record replaces another on a full disk.
 */
#define COMPACT_RECORD_BYTES 50

/* Returns false if the form cannot hold all of the record. */
bool compact_record_encode(uint8_t out[COMPACT_RECORD_BYTES], const struct record *record,
                           const struct record_entries *entries);

/* Returns 0 or -EBADMSG. */
int compact_record_decode(const uint8_t *bytes, size_t length, struct record *record,
                          struct record_entries *entries);

/* Drops the strong digests that the form has no room for. They can be computed again. */
void compact_record_trim(struct record *record, struct record_entries *entries);

#endif
