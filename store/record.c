#include "store/record.h"

#include <errno.h>

#include "base/io.h"
#include "store/config.h"

enum {
    FLAG_OPEN = 1,
    FLAG_PARTIAL = 2,
    FLAG_EXTERNAL_V1 = 4,
    INLINE_MAX_BYTES = 1920,
    INTENT_SLOT_BYTES = 16,
    FIELD_HEAD_BYTES = 3,
    KEYLESS_BYTES = 16,
    PARITY_LINK_BYTES = 1 + sizeof(struct object_id) + 8 + 1,
};

/* A field is its type in one byte, the length of its value in two, and the value. */
enum field_type {
    FIELD_PARITY = 1,      /* in the head */
    FIELD_KEYLESS = 2,     /* there too: what a check without the key needs */
    FIELD_DIGEST = 0x40,   /* plus the algorithm's id */
    FIELD_REQUIRED = 0x80, /* a reader that does not know such a type must refuse the record */
    FIELD_INTENTS = FIELD_REQUIRED | 1,
    FIELD_TABLE_ID = FIELD_REQUIRED | 2,
    FIELD_ENTRIES = FIELD_REQUIRED | 3,
    FIELD_REGIONS = FIELD_REQUIRED | 4,
};

static size_t packed_bytes(const struct record_entries *entries)
{
    size_t length = 0;

    for (unsigned i = 0; i < entries->count; i++)
        length += entry_packed_bytes(&entries->at[i]);
    return length;
}

bool record_has_room(const struct record_entries *entries)
{
    return packed_bytes(entries) <= INLINE_MAX_BYTES;
}

static void write_field_head(struct byte_writer *writer, unsigned type, size_t length)
{
    bytes_write_number(writer, type, 1);
    bytes_write_number(writer, length, 2);
}

static void write_field(struct byte_writer *writer, unsigned type, const void *value, size_t length)
{
    write_field_head(writer, type, length);
    bytes_write(writer, value, length);
}

unsigned record_region_shift(const struct record *record)
{
    unsigned shift = intents_region_shift(record->size, record->block_shift);

    return record->size > (uint64_t)1 << shift ? shift : 0;
}

/* A clean record has a slot and a bitmap too, so that intents need no space. */
static void write_intents(struct byte_writer *writer, const struct record *record)
{
    const struct intents *intents = &record->intents;
    const struct ranges *ranges = &intents->ranges;
    uint64_t slots = max_u64(ranges->count, 1);
    unsigned shift = intents->region_shift ? intents->region_shift : record_region_shift(record);

    write_field_head(writer, FIELD_INTENTS, slots * INTENT_SLOT_BYTES);
    for (unsigned i = 0; i < slots; i++) {
        bytes_write_number(writer, ranges->count ? ranges->at[i].start : 0, 8);
        bytes_write_number(writer, ranges->count ? ranges->at[i].end : 0, 8);
    }
    if (!shift)
        return;

    size_t length = sizeof(intents->regions);
    while (length > div_round_up(record->size, (uint64_t)8 << shift) &&
           !intents->regions[length - 1])
        length--;
    write_field_head(writer, FIELD_REGIONS, 1 + length);
    bytes_write_number(writer, shift, 1);
    bytes_write(writer, intents->regions, length);
}

static void write_entries(struct byte_writer *writer, const struct record_entries *entries)
{
    unsigned algs = 0;

    for (unsigned i = 0; i < entries->count; i++)
        algs |= entries->at[i].algs;

    struct entry_layout layout = entry_layout_of(algs);
    write_field_head(writer, FIELD_ENTRIES, 1 + 2 * layout.count + packed_bytes(entries));
    entry_layout_write(writer, &layout);
    for (unsigned i = 0; i < entries->count; i++)
        entry_pack(writer, &layout, &entries->at[i]);
}

static void write_head(struct byte_writer *writer, const struct record *record)
{
    const struct parity_link *parity = &record->parity;
    bool shows_size = parity->stamp || !(record->size || record->open);
    size_t length = record->unknown.head_bytes +
                    (parity->percent ? FIELD_HEAD_BYTES + PARITY_LINK_BYTES : 0) +
                    (shows_size ? FIELD_HEAD_BYTES + KEYLESS_BYTES : 0);

    writer->valid = length <= UINT8_MAX;
    bytes_write_number(writer, length, 1);
    if (parity->percent) {
        write_field_head(writer, FIELD_PARITY, PARITY_LINK_BYTES);
        bytes_write_number(writer, parity->percent, 1);
        bytes_write(writer, &parity->id, sizeof(parity->id));
        bytes_write_number(writer, parity->stamp, 8);
        bytes_write_number(writer, parity->on_hold, 1);
    }
    if (shows_size) {
        write_field_head(writer, FIELD_KEYLESS, KEYLESS_BYTES);
        bytes_write_number(writer, record->size, 8);
        bytes_write_number(writer, parity->stamp ? parity->groups : 0, 8);
    }
    bytes_write(writer, record->unknown.head, record->unknown.head_bytes);
}

int record_encode(struct record_bytes *out, const struct record *record,
                  const struct record_entries *entries)
{
    struct byte_writer writer = {out->bytes, sizeof(out->bytes), true};

    write_head(&writer, record);
    out->head_bytes = (size_t)(writer.at - out->bytes);

    bytes_write_number(&writer,
                       (record->open ? FLAG_OPEN : 0) | (record->partial ? FLAG_PARTIAL : 0), 1);
    bytes_write_number(&writer, record->block_shift, 1);
    bytes_write_number(&writer, record->size, 8);
    bytes_write_number(&writer, (uint64_t)record->mtime.tv_sec, 8);
    bytes_write_number(&writer, (uint64_t)record->mtime.tv_nsec, 4);
    bytes_write_number(&writer, record->file_csum, 8);

    write_intents(&writer, record);
    if (record->external)
        write_field(&writer, FIELD_TABLE_ID, &record->table_id, sizeof(record->table_id));
    else
        write_entries(&writer, entries);
    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (record->whole_algs & DIGEST_BIT(alg))
            write_field(&writer, FIELD_DIGEST + alg, DIGEST_OF(&record->whole, alg),
                        digest_bytes(alg));
    bytes_write(&writer, record->unknown.body, record->unknown.body_bytes);
    out->length = (size_t)(writer.at - out->bytes);
    return writer.valid ? 0 : -E2BIG;
}

/* The part that both versions begin their body with. Returns the flags. */
static uint64_t read_fixed_part(struct byte_reader *reader, uint64_t known_flags,
                                struct record *record)
{
    uint64_t flags = bytes_read_number(reader, 1, known_flags);

    record->open = flags & FLAG_OPEN;
    record->partial = flags & FLAG_PARTIAL;
    record->block_shift = (unsigned)bytes_read_number(reader, 1, BLOCK_MAX_SHIFT);
    bytes_require(reader, record->block_shift >= BLOCK_MIN_SHIFT);
    record->size = bytes_read_number(reader, 8, INT64_MAX);
    record->mtime.tv_sec = (time_t)bytes_read_number(reader, 8, UINT64_MAX);
    record->mtime.tv_nsec = (long)bytes_read_number(reader, 4, 999999999);
    record->file_csum = bytes_read_number(reader, 8, UINT64_MAX);
    return flags;
}

static void read_intents(struct byte_reader *reader, uint64_t slots, struct record *record)
{
    uint64_t block_bytes = (uint64_t)1 << record->block_shift;

    bytes_require(reader, slots <= RANGES_MAX);
    for (; slots && reader->valid; slots--) {
        struct range intent;

        intent.start = bytes_read_number(reader, 8, INT64_MAX);
        intent.end = bytes_read_number(reader, 8, UINT64_MAX);
        bytes_require(reader, intent.start <= intent.end && intent.start % block_bytes == 0 &&
                                  (intent.end == RANGE_ENDLESS || intent.end % block_bytes == 0));
        ranges_add(&record->intents.ranges, intent);
    }
}

static void read_regions(struct byte_reader *reader, struct record *record)
{
    struct intents *intents = &record->intents;
    unsigned shift = (unsigned)bytes_read_number(reader, 1, INTENT_MAX_SHIFT);

    bytes_require(reader, shift >= record->block_shift);
    bytes_read(reader, intents->regions, min_u64(reader->left, sizeof(intents->regions)));
    intents->region_shift = io_is_zero(intents->regions, sizeof(intents->regions)) ? 0 : shift;
}

static void read_digest(struct byte_reader *reader, enum digest_alg alg, struct record *record)
{
    bytes_read(reader, DIGEST_OF(&record->whole, alg), digest_bytes(alg));
    record->whole_algs |= DIGEST_BIT(alg);
}

/* Takes all that the reader has left. */
static void read_entries(struct byte_reader *reader, const struct entry_layout *layout,
                         struct record_entries *entries)
{
    while (reader->left && reader->valid && entries->count < RECORD_MAX_ENTRIES)
        entry_unpack(reader, layout, &entries->at[entries->count++]);
}

static void read_body_v1(struct byte_reader *reader, struct record *record,
                         struct record_entries *entries)
{
    const unsigned block_algs =
        DIGEST_BIT(DIGEST_SHA1) | DIGEST_BIT(DIGEST_MD5) | DIGEST_BIT(DIGEST_SHA256);
    uint64_t flags = read_fixed_part(reader, FLAG_OPEN | FLAG_PARTIAL | FLAG_EXTERNAL_V1, record);

    read_intents(reader, bytes_read_number(reader, 1, RANGES_MAX), record);

    uint64_t algs = bytes_read_number(reader, 1, block_algs | DIGEST_BIT(DIGEST_XXH3));
    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            read_digest(reader, alg, record);
    record->external = flags & FLAG_EXTERNAL_V1;
    if (record->external) {
        bytes_read(reader, &record->table_id, sizeof(record->table_id));
        return;
    }

    struct entry_layout layout = entry_layout_of(block_algs);
    uint64_t count = bytes_read_number(reader, 1, RECORD_MAX_ENTRIES);
    read_entries(reader, &layout, entries);
    bytes_require(reader, entries->count == count);
}

struct field {
    unsigned type;
    struct byte_reader value;
};

/* Returns false at the end, and for a field that is cut short or whose type was seen before. */
static bool next_field(struct byte_reader *reader, bool seen[UINT8_MAX + 1], struct field *field)
{
    if (!reader->left)
        return false;
    field->type = (unsigned)bytes_read_number(reader, 1, UINT8_MAX);
    field->value = bytes_split(reader, bytes_read_number(reader, 2, UINT16_MAX));
    bytes_require(reader, !seen[field->type]);
    seen[field->type] = true;
    return reader->valid;
}

/* Returns false for a field that cannot be ignored, or that there is no room to keep. */
static bool keep_unknown_field(struct field *field, struct unknown_fields *unknown)
{
    struct byte_writer writer = {unknown->body + unknown->body_bytes,
                                 sizeof(unknown->body) - unknown->body_bytes, true};

    write_field(&writer, field->type, field->value.at, field->value.left);
    unknown->body_bytes = (uint16_t)(writer.at - unknown->body);
    field->value.left = 0;
    return writer.valid && !(field->type & FIELD_REQUIRED);
}

/* Returns false if the record needs a later sumfs. */
static bool read_body_v2(struct byte_reader *reader, struct record *record,
                         struct record_entries *entries)
{
    bool seen[UINT8_MAX + 1] = {0};
    struct entry_layout layout;
    struct field field;

    read_fixed_part(reader, FLAG_OPEN | FLAG_PARTIAL, record);
    while (next_field(reader, seen, &field)) {
        if (field.type == FIELD_INTENTS) {
            read_intents(&field.value, field.value.left / INTENT_SLOT_BYTES, record);
        } else if (field.type == FIELD_REGIONS) {
            read_regions(&field.value, record);
        } else if (field.type == FIELD_TABLE_ID) {
            bytes_read(&field.value, &record->table_id, sizeof(record->table_id));
        } else if (field.type == FIELD_ENTRIES) {
            entry_layout_read(&field.value, &layout);
            read_entries(&field.value, &layout, entries);
        } else if (field.type >= FIELD_DIGEST && field.type < FIELD_DIGEST + DIGEST_ALGS) {
            read_digest(&field.value, field.type - FIELD_DIGEST, record);
        } else if (!keep_unknown_field(&field, &record->unknown)) {
            return false;
        }
        bytes_require(reader, field.value.valid && !field.value.left);
    }
    record->external = seen[FIELD_TABLE_ID];
    bytes_require(reader, seen[FIELD_TABLE_ID] != seen[FIELD_ENTRIES]);
    return true;
}

static void read_parity_link(struct byte_reader *reader, struct parity_link *parity)
{
    parity->percent = (unsigned)bytes_read_number(reader, 1, CONFIG_MAX_PARITY_PERCENT);
    bytes_read(reader, &parity->id, sizeof(parity->id));
    parity->stamp = bytes_read_number(reader, 8, UINT64_MAX);
    parity->on_hold = bytes_read_number(reader, 1, 1);
    bytes_require(reader, parity->percent);
}

/* After record_check_head. Returns false if a field breaks a rule. */
static bool read_head(struct byte_reader *reader, struct record *record)
{
    struct byte_writer unknown = {record->unknown.head, sizeof(record->unknown.head), true};
    bool seen[UINT8_MAX + 1] = {0};
    struct field field;

    while (next_field(reader, seen, &field)) {
        if (field.type == FIELD_KEYLESS) {
            record->size = bytes_read_number(&field.value, 8, INT64_MAX);
            record->parity.groups = bytes_read_number(&field.value, 8, INT64_MAX);
        } else if (field.type == FIELD_PARITY) {
            read_parity_link(&field.value, &record->parity);
        } else {
            write_field(&unknown, field.type, field.value.at, field.value.left);
            continue;
        }
        bytes_require(reader, field.value.valid && !field.value.left);
    }
    record->unknown.head_bytes = (uint16_t)(unknown.at - record->unknown.head);
    return reader->valid;
}

int record_check_head(unsigned version, const uint8_t *bytes, size_t length)
{
    struct byte_reader reader = {bytes, length, true};
    bool seen[UINT8_MAX + 1] = {0};
    struct field field;

    if (version != RECORD_VERSION)
        return version == 1 ? 0 : -EPROTONOSUPPORT;

    struct byte_reader fields = bytes_split(&reader, bytes_read_number(&reader, 1, UINT8_MAX));
    while (next_field(&fields, seen, &field))
        if (field.type & FIELD_REQUIRED)
            return -EPROTONOSUPPORT;
    return fields.valid ? (int)(length - reader.left) : -EBADMSG;
}

int record_decode_head(unsigned version, const uint8_t *bytes, size_t length,
                       struct record_head *head)
{
    int head_bytes = record_check_head(version, bytes, length);
    struct record record = {.size = UINT64_MAX};

    if (head_bytes <= 0)
        return head_bytes ? head_bytes : -ENODATA;
    if (!read_head(&(struct byte_reader){bytes + 1, (size_t)head_bytes - 1, true}, &record))
        return -EBADMSG;
    *head = (struct record_head){record.size, record.parity};
    return record.size == UINT64_MAX ? -ENODATA : 0;
}

static bool is_consistent(const struct record *record, const struct record_entries *entries)
{
    bool has_unknown_blocks = record->partial || intents_any(&record->intents);

    return (record->open || !intents_any(&record->intents)) &&
           !(record->whole_algs && has_unknown_blocks) &&
           entries->count <= div_round_up(record->size, (uint64_t)1 << record->block_shift) &&
           record_has_room(entries);
}

int record_decode(unsigned version, const uint8_t *bytes, size_t length, struct record *record,
                  struct record_entries *entries)
{
    int head_bytes = record_check_head(version, bytes, length);

    if (head_bytes < 0)
        return head_bytes;

    struct byte_reader body = {bytes + head_bytes, length - (size_t)head_bytes, true};
    *record = (struct record){0};
    entries->count = 0;
    if (version == 1) {
        read_body_v1(&body, record, entries);
    } else {
        if (!read_head(&(struct byte_reader){bytes + 1, (size_t)head_bytes - 1, true}, record))
            return -EBADMSG;
        if (!read_body_v2(&body, record, entries))
            return -EPROTONOSUPPORT;
    }
    return body.valid && !body.left && is_consistent(record, entries) ? 0 : -EBADMSG;
}

uint64_t record_fingerprint(const struct record_bytes *encoded)
{
    return digest_xxh3(encoded->bytes, encoded->length, 0);
}

bool record_mtime_matches(struct timespec recorded, struct timespec actual)
{
    static const long units_ns[] = {1, 100, 1000, 1000000000};

    for (size_t i = 0; i < ARRAY_LENGTH(units_ns); i++)
        if (actual.tv_nsec == recorded.tv_nsec - recorded.tv_nsec % units_ns[i])
            return actual.tv_sec == recorded.tv_sec;
    return false;
}

bool record_size_is_free(const struct record *record, uint64_t *least_size)
{
    uint64_t start = intents_endless_start(&record->intents);

    if (start != RANGE_ENDLESS)
        *least_size = start;
    return start != RANGE_ENDLESS;
}
