/*
 * What the backing file holds of a file's digests: the record, the table and the parity file that
 * it names, and the user.ALG attributes. When they may be written is for intent.c to say. All calls
 * are exclusive.
 */
#ifndef SUMFS_CACHE_STORED_RECORD_H
#define SUMFS_CACHE_STORED_RECORD_H

#include "cache/internal.h"

/* The error when the file's own attributes leave no room, as opposed to a full disk. */
#define STORED_NO_ROOM (-E2BIG)

/* Returns NULL when out of memory. With discard, the second deletes what is the file's own. */
struct stored_record *stored_new(void);
void stored_free(struct file *file, bool discard);

/* The backing file has this record, whose table is now the file's. */
void stored_note_loaded(struct file *file, const struct record *record, uint64_t fingerprint);

/* The file was just created, so it has no attributes of ours. */
void stored_note_created(struct stored_record *stored);

/* Someone has removed or damaged the record. */
void stored_note_lost(struct stored_record *stored);

/* Whether the backing file has a record that cannot be read. */
void stored_note_damaged(struct stored_record *stored, bool damaged);
bool stored_is_damaged(const struct stored_record *stored);

/* The user.ALG attributes describe other content, and must go with the next write of the record. */
void stored_note_stale_xattrs(struct stored_record *stored);

bool stored_is_present(const struct stored_record *stored);

/* Whether it is present, and holds the entries itself. */
bool stored_is_inline(const struct stored_record *stored);

/* 0 if none is present. */
uint64_t stored_fingerprint(const struct stored_record *stored);

/*
 * The epoch changes whenever what was learnt of the file before may no longer hold, so that a
 * commit in progress leaves the file alone, and intents are made durable anew.
 */
uint64_t stored_epoch(const struct stored_record *stored);
void stored_next_epoch(struct stored_record *stored);

/* Takes a table that was replaced, and deletes it once no stored record names it. Accepts NULL. */
void stored_retire_table(struct stored_record *stored, struct table *table);

/*
 * A parity file's id ends in the number of the inode that it was made for. A copy of that inode may
 * heal from it, but neither changes nor deletes it.
 */
int stored_new_parity_id(const struct file *file, struct object_id *id);
bool stored_owns_parity(const struct file *file, const struct parity_link *link);

/*
 * Shared. Whether the record's parity may be used. Whoever can write a backing file can give it
 * another's record, so borrowed parity must not become the content of a privileged program.
 */
bool stored_trusts_parity(const struct file *file);

/* So that it counts toward the quota of the file's owner. */
void stored_chown_parity(const struct file *file);

/* Gives the record this parity file, or none. The old one goes once no stored record names it. */
void stored_link_parity(struct file *file, const struct parity_link *link);

/* Writes the table's pages out; the second also syncs them. */
int stored_flush_table(struct file *file);
int stored_sync_table(struct file *file);

/* The table file with this serial has been synced. The second asks that of the file's table. */
void stored_note_table_synced(struct stored_record *stored, uint64_t serial);
bool stored_table_was_synced(const struct file *file);

/* Stores record with the file's table, without a sync. Sets its external and table_id. */
int stored_write(struct file *file, struct record *record);

/* The same, but moves the entries into a table file even if they are few. */
int stored_write_external(struct file *file, struct record *record);

/* Removes the record, durably, and user.ALG with it. */
int stored_remove(struct file *file);

void stored_write_xattrs(struct file *file);

/* Returns how many there were, or an error. */
int stored_remove_xattrs(struct file *file);

#endif
