#include "store/entry.h"

#include "base/io.h"

enum {
    AT_PRESENT = 8,
    AT_GENERATION = 9,
    AT_DIGESTS = 12,
    PACKED_HEAD_BYTES = 9,
    COLUMN_MAX_BYTES = 64,
};

_Static_assert(__builtin_popcount(DIGEST_STRONG) <= LAYOUT_MAX_COLUMNS,
               "a table has a column for every strong algorithm");

uint64_t block_csum(const void *block, size_t length)
{
    return io_is_zero(block, length) ? 0 : max_u64(digest_xxh3(block, length, 0), 1);
}

uint64_t csum_term(uint64_t index, uint64_t csum)
{
    uint8_t bytes[16];

    store_le(bytes, index, 8);
    store_le(bytes + 8, csum, 8);
    return csum ? digest_xxh3(bytes, sizeof(bytes), 0) : 0;
}

bool entry_digests_match(const struct entry *entry, const void *block, size_t length,
                         uint64_t position)
{
    struct digests computed;

    digests_compute_block(entry->algs, block, length, position, &computed);
    return !digests_differ(&computed, &entry->strong, entry->algs);
}

/* The set that holds just the column's algorithm, or 0 if that is unknown. */
static unsigned alg_of(struct layout_column column)
{
    return column.id < DIGEST_ALGS ? DIGEST_BIT(column.id) & DIGEST_STRONG : 0;
}

static void add_column(struct entry_layout *layout, struct layout_column column)
{
    layout->columns[layout->count++] = column;
    layout->entry_bytes += column.bytes;
    layout->algs |= alg_of(column);
}

struct entry_layout entry_layout_of(unsigned algs)
{
    struct entry_layout layout = {.entry_bytes = AT_DIGESTS};

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_STRONG & DIGEST_BIT(alg))
            add_column(&layout, (struct layout_column){alg, (uint8_t)digest_bytes(alg)});
    return layout;
}

void entry_layout_write(struct byte_writer *writer, const struct entry_layout *layout)
{
    bytes_write_number(writer, layout->count, 1);
    for (unsigned i = 0; i < layout->count; i++) {
        bytes_write_number(writer, layout->columns[i].id, 1);
        bytes_write_number(writer, layout->columns[i].bytes, 1);
    }
}

void entry_layout_read(struct byte_reader *reader, struct entry_layout *layout)
{
    uint64_t count = bytes_read_number(reader, 1, LAYOUT_MAX_COLUMNS);

    *layout = entry_layout_of(0);
    for (uint64_t i = 0; i < count; i++) {
        struct layout_column column;

        column.id = (uint8_t)bytes_read_number(reader, 1, UINT8_MAX);
        column.bytes = (uint8_t)bytes_read_number(reader, 1, COLUMN_MAX_BYTES);
        bytes_require(reader, column.bytes && (!i || layout->columns[i - 1].id < column.id) &&
                                  (!alg_of(column) || column.bytes == digest_bytes(column.id)));
        if (!reader->valid)
            return;
        add_column(layout, column);
    }
}

/* Converts a set of algorithms to one of columns, and back. */
static unsigned columns_of(const struct entry_layout *layout, unsigned algs)
{
    unsigned columns = 0;

    for (unsigned i = 0; i < layout->count; i++)
        columns |= algs & alg_of(layout->columns[i]) ? 1U << i : 0;
    return columns;
}

static unsigned algs_of(const struct entry_layout *layout, unsigned columns)
{
    unsigned algs = 0;

    for (unsigned i = 0; i < layout->count; i++)
        algs |= columns >> i & 1 ? alg_of(layout->columns[i]) : 0;
    return algs;
}

static void put_digests(const struct entry_layout *layout, uint8_t *bytes,
                        const struct entry *entry)
{
    uint8_t *at = bytes + AT_DIGESTS;

    bytes[AT_PRESENT] |= (uint8_t)columns_of(layout, entry->algs);
    for (unsigned i = 0; i < layout->count; at += layout->columns[i++].bytes)
        if (entry->algs & alg_of(layout->columns[i]))
            memcpy(at, DIGEST_OF(&entry->strong, layout->columns[i].id), layout->columns[i].bytes);
}

void entry_encode(const struct entry_layout *layout, uint8_t *bytes, const struct entry *entry)
{
    memset(bytes, 0, layout->entry_bytes);
    store_le(bytes, entry->csum, 8);
    store_le(bytes + AT_GENERATION, entry->generation, 3);
    put_digests(layout, bytes, entry);
}

void entry_decode(const struct entry_layout *layout, const uint8_t *bytes, struct entry *entry)
{
    const uint8_t *at = bytes + AT_DIGESTS;

    entry->csum = entry_decode_csum(bytes);
    entry->algs = entry->csum ? algs_of(layout, bytes[AT_PRESENT]) : 0;
    entry->generation = (uint32_t)load_le(bytes + AT_GENERATION, 3);
    for (unsigned i = 0; i < layout->count; at += layout->columns[i++].bytes)
        if (entry->algs & alg_of(layout->columns[i]))
            memcpy(DIGEST_OF(&entry->strong, layout->columns[i].id), at, layout->columns[i].bytes);
}

void entry_merge(const struct entry_layout *layout, uint8_t *bytes, const struct entry *entry)
{
    if (entry_decode_csum(bytes) == entry->csum &&
        load_le(bytes + AT_GENERATION, 3) == entry->generation)
        put_digests(layout, bytes, entry);
}

unsigned entry_missing_algs(const struct entry_layout *layout, const uint8_t *bytes)
{
    return entry_decode_csum(bytes) ? DIGEST_STRONG & ~algs_of(layout, bytes[AT_PRESENT]) : 0;
}

size_t entry_packed_bytes(const struct entry *entry)
{
    return PACKED_HEAD_BYTES + entry_layout_of(entry->algs).entry_bytes - AT_DIGESTS;
}

void entry_pack(struct byte_writer *writer, const struct entry_layout *layout,
                const struct entry *entry)
{
    bytes_write_number(writer, entry->csum, 8);
    bytes_write_number(writer, columns_of(layout, entry->algs), 1);
    for (unsigned i = 0; i < layout->count; i++)
        if (entry->algs & alg_of(layout->columns[i]))
            bytes_write(writer, DIGEST_OF(&entry->strong, layout->columns[i].id),
                        layout->columns[i].bytes);
}

void entry_unpack(struct byte_reader *reader, const struct entry_layout *layout,
                  struct entry *entry)
{
    entry->csum = bytes_read_number(reader, 8, UINT64_MAX);

    unsigned columns = bytes_read_number(reader, 1, entry->csum ? (1U << layout->count) - 1 : 0);
    entry->algs = algs_of(layout, columns);
    entry->generation = 0;
    for (unsigned i = 0; i < layout->count; i++) {
        struct layout_column column = layout->columns[i];

        if (entry->algs & alg_of(column))
            bytes_read(reader, DIGEST_OF(&entry->strong, column.id), column.bytes);
        else if (columns >> i & 1)
            bytes_split(reader, column.bytes);
    }
}
