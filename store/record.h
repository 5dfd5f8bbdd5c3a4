/* What a file should be, and its encoding. sumfs-format(5) gives the bytes. No I/O. */
#ifndef SUMFS_STORE_RECORD_H
#define SUMFS_STORE_RECORD_H

#include <time.h>

#include "store/entry.h"
#include "store/intents.h"
#include "store/meta_dir.h"

#define RECORD_VERSION 2
#define RECORD_MAX_BYTES 4000

#define RECORD_MAX_ENTRIES 50

/* Optional fields of a later sumfs, as they were stored. */
struct unknown_fields {
    uint16_t head_bytes, body_bytes;
    uint8_t head[UINT8_MAX], body[512];
};

/* In the clear head, so that parity can be found without the key. */
struct parity_link {
    unsigned percent; /* 0 if the file has no parity file */
    /*
     * A crash left mtime unable to tell an outside edit from damage, and no pass has found the file
     * whole since. Only a repair that is asked for may heal it.
     */
    bool on_hold;
    struct object_id id;
    /*
     * On an encrypted volume, equal content can be different pages. So a random number names the
     * pages that parity was computed for. It is 0 from any change until parity is current again.
     */
    uint64_t stamp;
    /* With a stamp: those that have parity, so that a wiped group does not pass for a hole. */
    uint64_t groups;
};

struct record {
    bool open;     /* being changed: mtime means nothing, and blocks under intents are unknown */
    bool partial;  /* an entry of zeros means an unknown block */
    bool external; /* the entries are in the table file table_id */
    unsigned block_shift;
    uint64_t size;
    struct timespec mtime;
    uint64_t file_csum; /* the sum of csum_term over the blocks outside the intents */
    struct object_id table_id;
    struct intents intents;
    struct parity_link parity;
    uint64_t no_evidence_ns; /* from the compact form: when the file had no evidence, or 0 */

    /* These describe the content as a whole, so record_content_changed drops them. */
    unsigned whole_algs;
    struct digests whole;
    struct unknown_fields unknown;
};

/* What an encrypted record shows without the key, if its file is empty or has current parity. */
struct record_head {
    uint64_t size;
    struct parity_link parity;
};

/* The leading entries of a table that lives in the record. The rest are zeros. */
struct record_entries {
    unsigned count;
    struct entry at[RECORD_MAX_ENTRIES];
};

/* All of a stored record that lies between the file's id and the seal. */
struct record_bytes {
    size_t head_bytes; /* the start of it, which is never encrypted */
    size_t length;
    uint8_t bytes[RECORD_MAX_BYTES];
};

static inline void record_content_changed(struct record *record)
{
    record->whole_algs = 0;
    record->parity.stamp = 0;
    record->unknown.head_bytes = record->unknown.body_bytes = 0;
}

static inline bool record_block_is_marked(const struct record *record, uint64_t index)
{
    uint64_t start = index << record->block_shift;

    return intents_any(&record->intents) &&
           intents_cover(&record->intents, (struct range){start, start + 1});
}

/* Whether the entry of a block, which has this csum, cannot show it to be damaged. */
static inline bool record_block_is_unknown(const struct record *record, uint64_t index,
                                           uint64_t csum)
{
    return (record->partial && !csum) || record_block_is_marked(record, index);
}

/* The shift of the bitmap's regions for a file of this size. 0 for one that is within a region. */
unsigned record_region_shift(const struct record *record);

/* Whether the entries leave the record at about 2 KB. */
bool record_has_room(const struct record_entries *entries);

/* Always in the newest version. entries count unless the record is external. Returns 0 or -E2BIG.
 */
int record_encode(struct record_bytes *out, const struct record *record,
                  const struct record_entries *entries);

/*
 * These return -EBADMSG for bytes that break a rule, and -EPROTONOSUPPORT for a version or a
 * required field that is unknown. The first gives the length of the head, and reads no further.
 */
int record_check_head(unsigned version, const uint8_t *bytes, size_t length);
int record_decode(unsigned version, const uint8_t *bytes, size_t length, struct record *record,
                  struct record_entries *entries);

/* The same, and gives -ENODATA for a head that does not show the size. */
int record_decode_head(unsigned version, const uint8_t *bytes, size_t length,
                       struct record_head *head);

/* Equal for equal records, whichever version they were read from. */
uint64_t record_fingerprint(const struct record_bytes *encoded);

/* Whether a file's mtime is the recorded one, perhaps cut short by a copying tool. */
bool record_mtime_matches(struct timespec recorded, struct timespec actual);

/* Whether an intent runs to the end of the file, which leaves the size free from its start on. */
bool record_size_is_free(const struct record *record, uint64_t *least_size);

#endif
