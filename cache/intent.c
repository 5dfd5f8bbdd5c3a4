#include "cache/intent.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/log.h"
#include "cache/index.h"
#include "cache/known_damage.h"
#include "cache/rebuild.h"
#include "cache/stored_record.h"
#include "cache/streams.h"
#include "cache/writeback.h"

struct write_intent {
    /* As in the stored record. Without one, every block counts as covered. */
    bool open;
    struct ranges ranges;
    uint64_t csum_outside;

    /* In this epoch, no crash can leave a record with fewer intents. */
    bool durable;
    uint64_t durable_epoch;

    bool adopted;         /* the content must be synced before any record describes it */
    struct ranges recent; /* covered since the last sync began */
};

struct write_intent *intent_new(void)
{
    return calloc(1, sizeof(struct write_intent));
}

void intent_free(struct write_intent *intent)
{
    free(intent);
}

void intent_note_loaded(struct write_intent *intent, const struct record *record)
{
    *intent = (struct write_intent){
        .open = record->open, .ranges = record->intents, .csum_outside = record->file_csum};
}

void intent_note_adopted(struct write_intent *intent)
{
    intent->adopted = true;
}

static bool is_durable(const struct file *file)
{
    return file->intent->durable && file->intent->durable_epoch == stored_epoch(file->stored);
}

static void note_durable(struct file *file)
{
    file->intent->durable = true;
    file->intent->durable_epoch = stored_epoch(file->stored);
}

static int compute_csum_outside(struct file *file, const struct ranges *ranges, uint64_t *csum)
{
    const struct file_state *state = file->state;
    struct table_totals inside = {0};
    /* An UNCLEAN file's csum leaves them out already. */
    int result = state->is == STATE_UNCLEAN ? 0 : rebuild_total(file, ranges, &inside);

    /* A page that is bad, or that may have been zeroed, would spoil the csum from here on. */
    if (result == -EBADMSG || (result == 1 && state->table_state != TABLE_GOOD)) {
        inside.file_csum = 0;
        state_doubt_table(file->machine);
        result = rebuild_check_table(file);
        if (result == 0)
            result = state->is == STATE_NEW ? -EAGAIN : rebuild_total(file, ranges, &inside);
    }
    *csum = state->record.file_csum - inside.file_csum;
    return result < 0 ? result : 0;
}

static struct record record_with(const struct file *file, const struct ranges *ranges, bool open)
{
    struct record record = file->state->record;

    record.open = open;
    record.intents = *ranges;
    if (ranges->count)
        record_content_changed(&record);
    return record;
}

/* Without a sync. */
static int store(struct file *file, const struct ranges *ranges, bool open)
{
    struct write_intent *intent = file->intent;
    struct record record = record_with(file, ranges, open);
    uint64_t least_size;

    /* An endless intent promises that the file reaches its start, which a cut may have undone. */
    if (record_size_is_free(&record, &least_size))
        ranges_add(&record.intents,
                   (struct range){round_down(record.size, block_bytes(file)), RANGE_ENDLESS});

    int error = compute_csum_outside(file, &record.intents, &record.file_csum);
    if (error || (error = stored_write(file, &record)))
        return error;
    intent->open = open;
    intent->ranges = record.intents;
    intent->csum_outside = record.file_csum;
    return 0;
}

int intent_remove_record(struct file *file)
{
    int error = stored_remove(file);

    if (!error)
        *file->intent = (struct write_intent){0};
    return error;
}

/* Syncs the file by itself, after which it needs none of its intents. */
static int sync_and_clear(struct file *file, struct ranges *ranges)
{
    struct table *table = file->state->table;
    int error = writeback_sync(file);

    if (!error && table && table_needs_file(table))
        error = stored_sync_table(file);
    if (error)
        return error;
    stored_next_epoch(file->stored);
    file->intent->recent.count = ranges->count = 0;
    return 0;
}

static int grow(struct file *file, struct range range)
{
    struct write_intent *intent = file->intent;
    struct ranges ranges = intent->ranges;
    int error = 0;

    if (!ranges_add(&ranges, range) && !(error = sync_and_clear(file, &ranges)))
        ranges_add(&ranges, range);
    if (!error && intent->adopted)
        error = writeback_sync(file);
    if (error)
        return error;
    known_damage_store_news(file->cache, 0);
    intent->durable = false;
    error = store(file, &ranges, true);
    if (error == STORED_NO_ROOM) {
        log_warning("%s: its attributes leave no room for digests", file_path(file).text);
        return intent_remove_record(file);
    }
    if (error || (error = writeback_sync(file)))
        return error;
    note_durable(file);
    intent->adopted = false;
    return 0;
}

static struct range whole_regions(struct range range)
{
    return (struct range){round_down(range.start, INTENT_REGION_BYTES),
                          round_up(range.end, INTENT_REGION_BYTES)};
}

int intent_cover(struct file *file, struct range range)
{
    struct write_intent *intent = file->intent;
    int result = 0;

    if (range.end == RANGE_ENDLESS)
        range.start = round_down(range.start, block_bytes(file));
    else
        range = known_damage_avoid(file, whole_blocks(file, range), whole_regions(range));
    index_set_dirty(file);
    if (intent->recent.count == RANGES_MAX && !ranges_cover(&intent->recent, range))
        result = sync_and_clear(file, &intent->ranges);
    if (!result && stored_is_present(file->stored) &&
        !(is_durable(file) && ranges_cover(&intent->ranges, range)))
        result = grow(file, range);
    /* A file without a record is NEW after a crash, so it needs no sync. */
    if (!result && !stored_is_present(file->stored)) {
        intent->open = true;
        intent->ranges.count = 0;
        ranges_add(&intent->ranges, EVERYTHING);
        intent->csum_outside = 0;
        /* But a user.ALG that a crash left on other content would make it corrupt. */
        if ((result = stored_remove_xattrs(file)) > 0)
            result = writeback_sync(file);
    }
    if (result < 0)
        return result;
    ranges_add(&intent->recent, range);
    return 0;
}

void intent_abort_change(struct file *file)
{
    state_mark_unclean(file->machine, &file->intent->ranges, file->intent->csum_outside);
    streams_stop(file->streams);
    stored_next_epoch(file->stored);
}

/* Whether a record is stored that describes the content in memory. */
static bool is_stored(const struct file *file)
{
    return stored_is_present(file->stored) && !file->intent->adopted;
}

/*
 * The next commit closes the record. But after a crash an open one takes an outside edit for
 * damage, which parity would undo, so a file that has any does not wait.
 */
static int store_without_intents(struct file *file)
{
    bool closes = file->state->record.parity.percent;
    int error = store(file, &(struct ranges){0}, !closes);

    if (!error && closes)
        stored_write_xattrs(file);
    return error;
}

int intent_clear(struct file *file)
{
    struct ranges none;
    int error = sync_and_clear(file, &none);

    index_set_dirty(file);
    if (error || (error = store_without_intents(file)) || (error = writeback_sync(file)))
        return error;
    file->intent->adopted = false;
    return 0;
}

void intent_note_damage(struct file *file, const struct ranges *damage)
{
    bool excused = !is_stored(file);

    if (!cache_is_writable(file->cache) || !state_is_protected(file->state) || !damage->count)
        return;
    known_damage_add(file, damage);
    for (unsigned i = 0; i < damage->count; i++)
        excused |= ranges_overlap(&file->intent->ranges, damage->at[i]);
    /* If this fails, the commits go on trying. */
    if (excused && file->state->is == STATE_VALID)
        intent_clear(file);
}

int intent_begin_mtime_change(struct file *file)
{
    /* Attribute and mtime belong to one inode, whose changes reach the disk in order. */
    if (!state_is_protected(file->state) || !is_stored(file) || file->intent->open)
        return 0;
    index_set_dirty(file);
    return store(file, &file->intent->ranges, true);
}

void intent_end_mtime_change(struct file *file)
{
    const struct write_intent *intent = file->intent;

    /* Else a crash would pass it for a repair cut short. If this fails, the next commit does it. */
    if (state_is_protected(file->state) && is_stored(file) && intent->open && !intent->ranges.count)
        store_without_intents(file);
}

/* The intents over the table pages that could not be written. None, if those do not cover them. */
static struct ranges unflushed_intents(const struct file *file)
{
    const struct ranges *ranges = &file->intent->ranges;
    struct blocks blocks = table_unflushed(file->state->table);
    struct range hull = whole_regions(
        (struct range){block_start(file, blocks.first), block_start(file, blocks.end)});
    struct ranges kept = {0};

    /* Only in a table that was once stored whole do the intents cover all that is missing. */
    if (!stored_is_present(file->stored) || !stored_table_was_synced(file))
        return kept;
    for (const struct range *range = ranges->at; range < ranges->at + ranges->count; range++)
        ranges_add(&kept,
                   (struct range){max_u64(range->start, hull.start),
                                  range->end == RANGE_ENDLESS ? RANGE_ENDLESS
                                                              : min_u64(range->end, hull.end)});
    return kept;
}

int intent_begin_commit(struct file *file, int flush_error, struct intent_commit *commit)
{
    struct table *table = file->state->table;

    commit->epoch = stored_epoch(file->stored);
    commit->table_serial = table ? table_file_serial(table) : 0;
    commit->written = file->intent->recent;
    commit->unflushed.count = 0;
    file->intent->recent.count = 0;
    if (!flush_error)
        return 0;
    /* Table pages that find no space must not keep the rest of the file unprotected. */
    commit->unflushed = unflushed_intents(file);
    return commit->unflushed.count ? 0 : flush_error;
}

static struct ranges intents_to_keep(const struct file *file, const struct intent_commit *commit,
                                     bool keep_written)
{
    struct ranges ranges = file->intent->recent;

    if (file->state->is == STATE_UNCLEAN)
        return file->state->record.intents;
    /* Intents must not grow without a sync, so if these do not fit, all stay as they are. */
    for (unsigned i = 0; i < commit->unflushed.count; i++)
        if (!ranges_add(&ranges, commit->unflushed.at[i]))
            ranges = file->intent->ranges;
    for (unsigned i = 0; keep_written && i < commit->written.count; i++)
        ranges_add(&ranges, commit->written.at[i]);
    return ranges;
}

int intent_end_commit(struct file *file, const struct intent_commit *commit, bool keep_written)
{
    uint64_t old_fingerprint = stored_fingerprint(file->stored);
    bool first = !stored_is_present(file->stored);

    if (commit->epoch != stored_epoch(file->stored) || file->state->is == STATE_NEW)
        return 1;
    if (commit->table_serial)
        stored_note_table_synced(file->stored, commit->table_serial);

    struct ranges ranges = intents_to_keep(file, commit, keep_written);
    int error = store(file, &ranges, ranges.count != 0);
    if (error)
        return error == -EAGAIN ? 0 : error;
    /* A crash leaves either this record or none. */
    if (first)
        note_durable(file);
    file->intent->adopted = false;
    if (file->state->is == STATE_VALID && !ranges.count &&
        old_fingerprint != stored_fingerprint(file->stored))
        stored_write_xattrs(file);
    return ranges.count && file->state->is != STATE_UNCLEAN;
}

bool file_make_room(struct file *file)
{
    const struct write_intent *intent = file->intent;

    pthread_rwlock_wrlock(&file->lock);
    bool freed = stored_is_present(file->stored) && stored_remove_xattrs(file) > 0;

    /* Memory may be ahead of the disk only under the intents, or the record cannot be stored. */
    if (is_stored(file) && stored_is_inline(file->stored) && file->state->is != STATE_NEW) {
        struct record record = record_with(file, &intent->ranges, intent->open);

        record.file_csum = intent->csum_outside;
        freed |= stored_write_external(file, &record) == 0;
    }
    pthread_rwlock_unlock(&file->lock);
    return freed;
}
