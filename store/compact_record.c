#include "store/compact_record.h"

#include <errno.h>

#include "base/clock.h"
#include "base/io.h"

enum {
    FLAG_OPEN = 1,
    FLAG_PARTIAL = 2,
    FLAG_BLOCK_DIGEST = 4, /* the only block is the whole file, so one digest serves both */
    DIGEST_ROOM_BYTES = 20,
};

#define ENDLESS_BLOCK UINT32_MAX

/* The first of these algorithms whose digest there is room for, as a set. */
static unsigned first_that_fits(unsigned algs)
{
    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if ((algs & DIGEST_BIT(alg)) && digest_bytes(alg) <= DIGEST_ROOM_BYTES)
            return DIGEST_BIT(alg);
    return 0;
}

void compact_record_trim(struct record *record, struct record_entries *entries)
{
    record->whole_algs = first_that_fits(record->whole_algs);
    for (unsigned i = 0; i < entries->count; i++)
        entries->at[i].algs = 0;
}

static void write_intent(struct byte_writer *writer, const struct record *record)
{
    struct range intent =
        record->intents.ranges.count ? record->intents.ranges.at[0] : (struct range){0};

    bytes_write_number(writer, intent.start >> record->block_shift, 4);
    bytes_write_number(
        writer, intent.end == RANGE_ENDLESS ? ENDLESS_BLOCK : intent.end >> record->block_shift, 4);
}

static void write_digest(struct byte_writer *writer, const struct record *record)
{
    unsigned algs = first_that_fits(record->whole_algs);
    uint8_t room[DIGEST_ROOM_BYTES] = {0};

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs == DIGEST_BIT(alg))
            memcpy(room, DIGEST_OF(&record->whole, alg), digest_bytes(alg));
    bytes_write_number(writer, algs, 1);
    bytes_write(writer, room, sizeof(room));
}

/* Going by the normal form keeps a field that is added to it from being lost in this one. */
static bool decodes_to(const uint8_t *bytes, const struct record *record,
                       const struct record_entries *entries)
{
    struct record_entries decoded_entries;
    struct record_bytes wanted, got;
    struct record decoded;

    return compact_record_decode(bytes, COMPACT_RECORD_BYTES, &decoded, &decoded_entries) == 0 &&
           record_encode(&got, &decoded, &decoded_entries) == 0 &&
           record_encode(&wanted, record, entries) == 0 && got.length == wanted.length &&
           memcmp(got.bytes, wanted.bytes, got.length) == 0;
}

bool compact_record_encode(uint8_t out[COMPACT_RECORD_BYTES], const struct record *record,
                           const struct record_entries *entries)
{
    struct byte_writer writer = {out, COMPACT_RECORD_BYTES, true};

    if (record->external || record->size > (uint64_t)1 << record->block_shift)
        return false;

    struct entry entry = entries->count ? entries->at[0] : (struct entry){0};
    unsigned flags = (record->open ? FLAG_OPEN : 0) | (record->partial ? FLAG_PARTIAL : 0) |
                     (entry.algs ? FLAG_BLOCK_DIGEST : 0);
    bytes_write_number(&writer, flags, 1);
    bytes_write_number(&writer, record->block_shift, 1);
    bytes_write_number(&writer, record->size, 3);
    bytes_write_number(&writer, clock_ns(record->mtime), 8);
    bytes_write_number(&writer, entry.csum, 8);
    if (record->open)
        write_intent(&writer, record);
    else
        bytes_write_number(&writer, record->no_evidence_ns, 8);
    write_digest(&writer, record);
    return decodes_to(out, record, entries);
}

static struct timespec read_mtime(struct byte_reader *reader)
{
    int64_t ns = (int64_t)bytes_read_number(reader, 8, UINT64_MAX), second = SECOND_NS;
    bool borrows = ns % second < 0;

    return (struct timespec){ns / second - borrows, ns % second + borrows * second};
}

static void read_intent(struct byte_reader *reader, struct record *record)
{
    uint64_t first = bytes_read_number(reader, 4, ENDLESS_BLOCK - 1);
    uint64_t end = bytes_read_number(reader, 4, ENDLESS_BLOCK);

    bytes_require(reader, first <= end);
    ranges_add(&record->intents.ranges,
               (struct range){first << record->block_shift,
                              end == ENDLESS_BLOCK ? RANGE_ENDLESS : end << record->block_shift});
}

static void read_digest(struct byte_reader *reader, struct record *record)
{
    record->whole_algs = (unsigned)bytes_read_number(reader, 1, UINT8_MAX);
    bytes_require(reader, record->whole_algs == first_that_fits(record->whole_algs));

    struct byte_reader room = bytes_split(reader, DIGEST_ROOM_BYTES);
    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (record->whole_algs == DIGEST_BIT(alg))
            bytes_read(&room, DIGEST_OF(&record->whole, alg), digest_bytes(alg));
    bytes_require(reader, io_is_zero(room.at, room.left));
}

int compact_record_decode(const uint8_t *bytes, size_t length, struct record *record,
                          struct record_entries *entries)
{
    struct byte_reader reader = {bytes, length, true};
    uint64_t flags = bytes_read_number(&reader, 1, FLAG_OPEN | FLAG_PARTIAL | FLAG_BLOCK_DIGEST);
    struct entry *entry = &entries->at[0];

    *record = (struct record){.open = flags & FLAG_OPEN, .partial = flags & FLAG_PARTIAL};
    record->block_shift = (unsigned)bytes_read_number(&reader, 1, BLOCK_MAX_SHIFT);
    bytes_require(&reader, record->block_shift >= BLOCK_MIN_SHIFT);
    record->size = bytes_read_number(&reader, 3, (uint64_t)1 << record->block_shift);
    record->mtime = read_mtime(&reader);
    *entry = (struct entry){.csum = bytes_read_number(&reader, 8, record->size ? UINT64_MAX : 0)};
    entries->count = entry->csum != 0;
    if (record->open)
        read_intent(&reader, record);
    else
        record->no_evidence_ns = bytes_read_number(&reader, 8, UINT64_MAX);
    read_digest(&reader, record);
    bytes_require(&reader,
                  !record->whole_algs || !(record->partial || intents_any(&record->intents)));

    if (flags & FLAG_BLOCK_DIGEST) {
        bytes_require(&reader, entry->csum && (record->whole_algs & DIGEST_STRONG));
        entry->algs = record->whole_algs;
        entry->strong = record->whole;
    }
    if (!record_block_is_unknown(record, 0, entry->csum))
        record->file_csum = csum_term(0, entry->csum);
    return reader.valid && !reader.left ? 0 : -EBADMSG;
}
