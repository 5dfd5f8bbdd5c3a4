/*
 * Write intents: the ranges of a file that its stored record does not vouch for.
 *
 * Whatever a crash leaves, a stored record is true of every block outside its intents. So intents
 * grow durably before a change, and shrink only after the data and the table were synced. Every
 * write of the record goes through here. All calls are exclusive.
 */
#ifndef SUMFS_CACHE_INTENT_H
#define SUMFS_CACHE_INTENT_H

#include "cache/internal.h"

/* Returns NULL when out of memory. The second accepts NULL. */
struct write_intent *intent_new(void);
void intent_free(struct write_intent *intent);

/* The backing file has this record. */
void intent_note_loaded(struct write_intent *intent, const struct record *record);

/* The record in memory now describes content that we have never synced. */
void intent_note_adopted(struct write_intent *intent);

/*
 * Makes the stored record fit, durably, for a change of these bytes. An endless range allows a
 * change of size. -EAGAIN says that the file has turned out to be NEW.
 */
int intent_cover(struct file *file, struct range change);

/* Syncs a VALID file, and stores a record without intents, durably. */
int intent_clear(struct file *file);

/* Keeps intents off these ranges from now on, so that no crash excuses the damage in them. */
void intent_note_damage(struct file *file, const struct ranges *damage);

/* After a change whose entries could not be updated: makes the file UNCLEAN, as a crash would. */
void intent_abort_change(struct file *file);

/* These bracket a change of mtime alone. */
int intent_begin_mtime_change(struct file *file);
void intent_end_mtime_change(struct file *file);

/* Removes the stored record, durably. */
int intent_remove_record(struct file *file);

/* What a commit knows of a file from before its sync. */
struct intent_commit {
    uint64_t epoch, table_serial;
    struct intents written;   /* since the commit before */
    struct intents unflushed; /* must stay, since their table pages could not be written */
};

/*
 * Before the sync. flush_error is that of writing the table out, which is returned if it keeps the
 * file from being committed.
 */
int intent_begin_commit(struct file *file, int flush_error, struct intent_commit *commit);

/*
 * After the sync: stores the record with only the intents that were used since, or with
 * keep_written also those used before. Returns 1 if it needs another commit, 0, or an error.
 */
int intent_end_commit(struct file *file, const struct intent_commit *commit, bool keep_written);

#endif
