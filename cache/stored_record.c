#include "cache/stored_record.h"

#include <fcntl.h>
#include <linux/xattr.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "cache/writeback.h"
#include "store/record_xattr.h"

/* With this much free, ENOSPC for an attribute is not the disk's doing. */
#define AMPLE_BYTES (16 * MIB)

struct stored_record {
    bool present; /* a valid record is on the backing file */
    bool damaged; /* an invalid one is */
    uint64_t fingerprint;
    bool external;
    struct object_id table_id;
    uint64_t synced_table_serial;
    struct table *retired;                    /* replaced, but still named by the stored record */
    struct parity_link parity, newest_parity; /* the stored record's, and the last one linked */
    enum {
        XATTRS_POSSIBLE,
        XATTRS_ABSENT,
        XATTRS_STALE,
    } xattrs;
    uint64_t epoch;
};

struct stored_record *stored_new(void)
{
    return calloc(1, sizeof(struct stored_record));
}

/* Where the inode's number lies in a parity file's id. */
#define AT_OWNER 8

int stored_new_parity_id(const struct file *file, struct object_id *id)
{
    store_le(id->bytes + AT_OWNER, file->number, 8);
    return keys_random(id->bytes, AT_OWNER);
}

bool stored_owns_parity(const struct file *file, const struct parity_link *link)
{
    return link->percent && load_le(link->id.bytes + AT_OWNER, 8) == file->number;
}

bool stored_trusts_parity(const struct file *file)
{
    return stored_owns_parity(file, &file->state->record.parity) ||
           (!(file->state->seen.st_mode & (S_ISUID | S_ISGID)) &&
            fgetxattr(file->content.inode.fd, XATTR_NAME_CAPS, NULL, 0) < 0);
}

void stored_chown_parity(const struct file *file)
{
    const struct parity_link *link = &file->state->record.parity;
    int fd = stored_owns_parity(file, link)
                 ? meta_object_open(file->cache->volume, OBJECT_PARITY, &link->id, O_RDONLY)
                 : -ENOENT;

    if (fd >= 0 && fchown(fd, file->state->seen.st_uid, (gid_t)-1) < 0 && errno != EPERM)
        log_errno(io_error(), "%s: cannot hand its parity over", file_path(file).text);
    io_close(fd);
}

static bool is_same_parity(const struct parity_link *link, const struct parity_link *other)
{
    return link->percent && other->percent && memcmp(&link->id, &other->id, sizeof(link->id)) == 0;
}

/* Deletes the parity file of *link, unless it is kept's too. What stays is an orphan for a scan. */
static void drop_parity(const struct file *file, struct parity_link *link,
                        const struct parity_link *kept)
{
    if (stored_owns_parity(file, link) && !is_same_parity(link, kept) &&
        cache_is_writable(file->cache))
        meta_object_remove(file->cache->volume, OBJECT_PARITY, &link->id);
    *link = (struct parity_link){0};
}

static void drop_all_parity_but(const struct file *file, const struct parity_link *kept)
{
    drop_parity(file, &file->stored->newest_parity, kept);
    drop_parity(file, &file->stored->parity, kept);
}

void stored_link_parity(struct file *file, const struct parity_link *link)
{
    struct stored_record *stored = file->stored;

    if (!is_same_parity(&stored->newest_parity, link))
        drop_parity(file, &stored->newest_parity, &stored->parity);
    stored->newest_parity = link->percent ? *link : (struct parity_link){0};
    state_set_parity(file->machine, &stored->newest_parity);
    /* A commit that is under way has not synced it. */
    stored->epoch++;
}

void stored_free(struct file *file, bool discard)
{
    if (file->stored)
        table_free(file->stored->retired, discard);
    if (file->stored && discard)
        drop_all_parity_but(file, &(struct parity_link){0});
    free(file->stored);
}

void stored_note_loaded(struct file *file, const struct record *record, uint64_t fingerprint)
{
    struct stored_record *stored = file->stored;
    struct table *table = file->state->table;

    table_free(stored->retired, false);
    *stored = (struct stored_record){
        .present = true,
        .fingerprint = fingerprint,
        .external = record->external,
        .table_id = record->table_id,
        .parity = record->parity,
        .synced_table_serial = table ? table_file_serial(table) : 0,
        .epoch = stored->epoch + 1,
    };
}

void stored_note_created(struct stored_record *stored)
{
    stored->xattrs = XATTRS_ABSENT;
}

void stored_note_lost(struct stored_record *stored)
{
    stored->present = false;
    stored->fingerprint = 0;
    stored->epoch++;
}

void stored_note_damaged(struct stored_record *stored, bool damaged)
{
    stored->damaged = damaged;
}

bool stored_is_damaged(const struct stored_record *stored)
{
    return stored->damaged;
}

void stored_note_stale_xattrs(struct stored_record *stored)
{
    if (stored->xattrs == XATTRS_POSSIBLE)
        stored->xattrs = XATTRS_STALE;
}

bool stored_is_present(const struct stored_record *stored)
{
    return stored->present;
}

bool stored_is_inline(const struct stored_record *stored)
{
    return stored->present && !stored->external;
}

uint64_t stored_fingerprint(const struct stored_record *stored)
{
    return stored->fingerprint;
}

uint64_t stored_epoch(const struct stored_record *stored)
{
    return stored->epoch;
}

void stored_next_epoch(struct stored_record *stored)
{
    stored->epoch++;
}

void stored_retire_table(struct stored_record *stored, struct table *table)
{
    if (stored->present && !stored->retired)
        stored->retired = table;
    else
        table_free(table, true);
    stored->epoch++;
}

int stored_flush_table(struct file *file)
{
    const struct file_state *state = file->state;

    return table_flush(state->table, state->record.file_csum, state->seen.st_uid);
}

int stored_sync_table(struct file *file)
{
    struct table *table = file->state->table;
    int error = stored_flush_table(file);

    if (!error)
        error = table_sync_end(table_sync_begin(table));
    if (!error)
        file->stored->synced_table_serial = table_file_serial(table);
    return error;
}

void stored_note_table_synced(struct stored_record *stored, uint64_t serial)
{
    stored->synced_table_serial = serial;
}

bool stored_table_was_synced(const struct file *file)
{
    uint64_t serial = table_file_serial(file->state->table);

    return serial && serial == file->stored->synced_table_serial;
}

static int set_attribute(struct file *file, struct record_bytes *encoded)
{
    int error = record_store(file->content.inode, &file->content.keys, encoded);
    struct statvfs space;

    if (error == -ERANGE ||
        (error == -ENOSPC && fstatvfs(file->content.inode.fd, &space) == 0 &&
         space.f_bavail >= min_u64(AMPLE_BYTES / space.f_frsize, space.f_blocks / 4)))
        return STORED_NO_ROOM;
    return error;
}

/* Gives record the file's own table: as entries, or as the id of a file that is durable. */
static int attach_table(struct file *file, struct record *record, bool external,
                        struct record_entries *entries)
{
    struct table *table = file->state->table;
    int error = 0;

    record->external = !table_export(table, entries, &record->table_id) || external;
    if (record->external && !stored_table_was_synced(file)) {
        error = stored_sync_table(file);
        table_export(table, entries, &record->table_id);
    }
    /* After a crash in a truncation, the table runs past the size, under the endless intent. */
    entries->count = min_u64(entries->count, blocks_of(file, EVERYTHING, record->size).end);
    return error;
}

static int write_record(struct file *file, struct record *record, bool external)
{
    struct stored_record *stored = file->stored;
    bool own_table = file->state->table && table_is_own(file->state->table);
    struct record_entries entries;
    struct record_bytes encoded;

    /* A lost table, or a stand-in for one, leaves the record naming what it named. */
    record->external = stored->external;
    record->table_id = stored->table_id;

    int error = own_table          ? attach_table(file, record, external, &entries)
                : record->external ? 0
                                   : -ENOMEM;
    if (error || (error = record_encode(&encoded, record, &entries)))
        return error;

    if (record_fingerprint(&encoded) != stored->fingerprint &&
        (error = set_attribute(file, &encoded)))
        return error;
    stored->present = true;
    stored->damaged = false;
    stored->fingerprint = record_fingerprint(&encoded);
    stored->external = record->external;
    stored->table_id = record->table_id;
    drop_all_parity_but(file, &record->parity);
    stored->parity = record->parity;
    if (own_table) {
        table_free(stored->retired, true);
        stored->retired = NULL;
    }
    return 0;
}

int stored_write(struct file *file, struct record *record)
{
    bool xattrs_must_go = intents_any(&record->intents) || file->stored->xattrs == XATTRS_STALE;
    int result = xattrs_must_go ? stored_remove_xattrs(file) : 0;

    if (result >= 0)
        result = write_record(file, record, false);
    if (result == STORED_NO_ROOM && stored_remove_xattrs(file) >= 0)
        result = write_record(file, record, true);
    return result;
}

int stored_write_external(struct file *file, struct record *record)
{
    return write_record(file, record, true);
}

int stored_remove(struct file *file)
{
    struct stored_record *stored = file->stored;

    if (stored->present) {
        int error = digest_xattrs_outdate(file->content.inode);

        if (error < 0 || (error = record_remove(file->content.inode)) ||
            (error = writeback_sync(file)))
            return error;
        table_free(stored->retired, true);
        drop_all_parity_but(file, &(struct parity_link){0});
        *stored = (struct stored_record){.xattrs = XATTRS_ABSENT, .epoch = stored->epoch};
    }
    stored->epoch++;
    return 0;
}

void stored_write_xattrs(struct file *file)
{
    const struct record *record = &file->state->record;
    unsigned algs = record->whole_algs & digest_xattr_algs(file->cache->options.algs);

    /* They would give away what encryption hides. */
    if (cache_is_encrypted(file->cache) || !algs)
        return;
    digest_xattrs_store(file->content.inode, algs, &record->whole);
    file->stored->xattrs = XATTRS_POSSIBLE;
}

int stored_remove_xattrs(struct file *file)
{
    if (file->stored->xattrs == XATTRS_ABSENT)
        return 0;

    int removed = digest_xattrs_outdate(file->content.inode);
    if (removed >= 0)
        file->stored->xattrs = XATTRS_ABSENT;
    return removed;
}
