#include "cache/load.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "cache/damage.h"
#include "cache/evidence.h"
#include "cache/heal.h"
#include "cache/index.h"
#include "cache/intent.h"
#include "cache/pending.h"
#include "cache/rebuild.h"
#include "cache/stored_record.h"
#include "cache/streams.h"
#include "cache/writeback.h"
#include "store/filesystem.h"
#include "store/record_xattr.h"

uint64_t load_peek_size(const struct cache *cache, struct inode inode, const struct stat *st)
{
    const struct master_key *master = volume_key(cache->volume);
    uint64_t size = (uint64_t)st->st_size, least_size = 0;
    struct file_keys keys = {0};
    struct record_entries entries;
    struct record record;
    bool protected = record_load(inode, master, &keys, &record, &entries) == 0 &&
                     (master || record.open || record_mtime_matches(record.mtime, st->st_mtim));

    keys_clear(&keys);
    if (protected && !record_size_is_free(&record, &least_size))
        return record.size;
    if (master && size) {
        int fd = stat_overlay_open(inode, O_RDONLY);

        size = pages_size(fd, size);
        io_close(fd);
    }
    return max_u64(size, least_size);
}

/* Whether the first page with these keys' id passes its tag under them. */
static bool opens_with(struct inode inode, uint64_t stored_size, const struct file_keys *keys)
{
    struct content content = {.inode = inode, .keys = *keys};
    int64_t page = pages_find_page(inode.fd, stored_size, keys->id);
    uint8_t byte;

    return page >= 0 &&
           content_read(&content, &byte, 1, (uint64_t)page * CIPHER_PAYLOAD_BYTES) == 1;
}

int load_find_keys(struct file *file, const struct stat *st)
{
    const struct master_key *master = volume_key(file->cache->volume);
    struct file_keys *keys = &file->content.keys, others = {0};
    uint64_t stored_size = (uint64_t)st->st_size;
    struct inode inode = file->content.inode;
    uint8_t id[FILE_ID_BYTES];

    if (!master || (keys->secret && pages_find_page(inode.fd, stored_size, keys->id) >= 0))
        return 0;

    bool found = pages_find_id(inode.fd, stored_size, id) == 0;
    if (!keys->secret)
        return keys_derive(keys, master, found ? id : NULL);

    /* The record and the table go only if the content is provably another file's. */
    int error = found ? keys_derive(&others, master, id) : 0;
    if (found && !error && opens_with(inode, stored_size, &others) &&
        !(error = intent_remove_record(file))) {
        rebuild_replace_table(file, NULL);
        keys_clear(keys);
        *keys = others;
        state_discard_record(file->machine);
        return 0;
    }
    keys_clear(&others);
    return error;
}

int load_restart(struct file *file, uint64_t size, bool partial)
{
    const struct cache_options *options = &file->cache->options;
    struct table_params params = table_params_of(file, &file->state->seen);
    struct table *table = table_new(&params, false);

    if (!table) {
        state_discard_record(file->machine);
        return -ENOMEM;
    }
    rebuild_replace_table(file, table);
    state_restart(file->machine, size, options->block_shift, partial);
    pending_take_tail(file->pending);
    streams_restart(file->streams, options->algs & DIGEST_SERIAL);
    damage_forget(file);
    index_set_dirty(file);
    return 0;
}

struct found_record {
    struct file_keys keys;
    struct record record;
    struct record_entries entries;
    uint64_t fingerprint;
};

/* Gives -ENODATA for a damaged record too. */
static int find_record(struct file *file, struct found_record *found)
{
    struct record_bytes encoded;

    found->keys.secret = NULL;

    int error = record_load(file->content.inode, volume_key(file->cache->volume), &found->keys,
                            &found->record, &found->entries);
    stored_note_damaged(file->stored, error == -EBADMSG);
    if (!error && !(error = record_encode(&encoded, &found->record, &found->entries))) {
        found->fingerprint = record_fingerprint(&encoded);
        return 0;
    }
    keys_clear(&found->keys);
    if (error == -EBADMSG && file->cache->options.mounted)
        log_warning("%s: its record is damaged", file_path(file).text);
    return error == -EBADMSG ? -ENODATA : error;
}

/* A crash may have come before mtime was put back, and nobody need ever run a repair. */
static void finish_healing(struct file *file)
{
    const struct file_state *state = file->state;
    struct timespec times[2] = {{0, UTIME_OMIT}, state->rightful_mtime};

    if (heal_is_automatic(file) && cache_is_writable(file->cache) &&
        !record_mtime_matches(state->rightful_mtime, state->seen.st_mtim) &&
        futimens(file->content.inode.fd, times) == 0)
        load_note_own_change(file);
}

/* Replaces all that was believed of the file. Takes over the keys, also on failure. */
static int use_record(struct file *file, const struct stat *st, struct found_record *found)
{
    struct table_params params = table_params_of(file, st);
    struct file_keys old_keys = file->content.keys;
    struct table *table = NULL;

    /* The old table reads the keys too, until nothing is pending. */
    pending_drain(file->pending);
    file->content.keys = found->keys;

    /* A lost table is rebuilt when it is needed, but a lack of descriptors must not pass for one.
     */
    int error = table_load(&table, &params, &found->record, &found->entries);
    if (error && error != -EBADMSG) {
        file->content.keys = old_keys;
        keys_clear(&found->keys);
        return error;
    }
    keys_clear(&old_keys);
    table_free(state_set_table(file->machine, table), false);
    state_load_record(file->machine, st, &found->record);
    stored_note_loaded(file, &found->record, found->fingerprint);
    intent_note_loaded(file->intent, &found->record);
    evidence_note_loaded(file, &found->record);
    pending_take_tail(file->pending);
    streams_stop(file->streams);
    /* Nothing is in doubt, so the next commit can close it. */
    if (found->record.open && !intents_any(&found->record.intents)) {
        index_set_dirty(file);
        finish_healing(file);
    }
    return 0;
}

int load_file(struct file *file, bool created)
{
    const struct volume *volume = file->cache->volume;
    struct found_record found;
    struct stat st;

    if (fstat(file->content.inode.fd, &st) < 0)
        return io_error();
    file->number = filesystem_file_number(file->content.inode.fd, &st, volume ? volume->device : 0);
    /* Another opener can come between the creation and this. */
    created = created && st.st_size == 0;

    int error = created ? -ENODATA : find_record(file, &found);
    if (error != -ENODATA)
        return error ? error : use_record(file, &st, &found);
    if ((error = load_find_keys(file, &st)))
        return error;
    state_load_new(file->machine, &st, file->cache->options.block_shift);
    if (!created)
        return 0;
    stored_note_created(file->stored);
    writeback_forget(file);
    return load_restart(file, 0, false);
}

/* Someone may have put another record on the backing file, which then counts. */
static int follow_stored_record(struct file *file, const struct stat *st)
{
    bool was_present = stored_is_present(file->stored);
    struct found_record found;
    int error = find_record(file, &found);

    if (error == -ENODATA && was_present && cache_is_writable(file->cache)) {
        /* It was removed or damaged, and memory still knows better. */
        stored_note_lost(file->stored);
        index_set_dirty(file);
    }
    if (error)
        return error == -ENODATA ? 0 : error;
    if (!was_present || found.fingerprint != stored_fingerprint(file->stored))
        return use_record(file, st, &found);
    keys_clear(&found.keys);
    return 0;
}

bool load_is_stale(const struct file *file)
{
    struct stat st;

    return fstat(file->content.inode.fd, &st) < 0 || state_is_edited(file->state, &st);
}

int load_refresh(struct file *file)
{
    const struct file_state *state = file->state;
    struct stat st;
    int error = io_result(fstat(file->content.inode.fd, &st));

    if (!error &&
        (state_is_edited(state, &st) || !clock_same_time(state->seen.st_ctim, st.st_ctim)))
        error = follow_stored_record(file, &st);
    if (!error && state->is == STATE_NEW && state_is_edited(state, &st))
        error = load_find_keys(file, &st);
    if (!error)
        state_observe(file->machine, &st);
    return error;
}

int load_note_own_change(struct file *file)
{
    struct stat st;
    int error = io_result(fstat(file->content.inode.fd, &st));

    stat_overlay_reset(file->content.inode.key);
    if (state_is_protected(file->state))
        index_set_dirty(file);
    if (!error)
        state_note_own_change(file->machine, &st);
    return error;
}
