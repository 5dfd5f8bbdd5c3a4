/* What is known about one block. A zeroed entry describes a block of zeros, or a hole. */
#ifndef SUMFS_STORE_ENTRY_H
#define SUMFS_STORE_ENTRY_H

#include "base/bytes.h"
#include "kernels/digest.h"

#define BLOCK_MIN_SHIFT 12
#define BLOCK_MAX_SHIFT 20
#define BLOCK_DEFAULT_SHIFT 16

#define ENTRY_GENERATION_MASK 0xffffffU

struct entry {
    uint64_t csum;         /* block_csum of the block */
    uint32_t generation;   /* tells one write of the block from the next */
    unsigned algs;         /* the strong digests that are present */
    struct digests strong; /* as digests_compute_block gives them */
};

/* A run of blocks, or of their entries. */
struct blocks {
    uint64_t first, end;
};

/* 0 for a block of zeros, whatever its length; else its XXH3, or 1 if that is 0. */
uint64_t block_csum(const void *block, size_t length);

/* What the block adds to the file csum. A block of zeros adds nothing. */
uint64_t csum_term(uint64_t index, uint64_t csum);

/* Whether the block has every strong digest that its entry holds. */
bool entry_digests_match(const struct entry *entry, const void *block, size_t length,
                         uint64_t position);

/* One byte of an entry says which columns it has a digest in. */
#define LAYOUT_MAX_COLUMNS 8

/* The algorithms that stored entries have room for. A later sumfs may have added unknown ones. */
struct entry_layout {
    unsigned algs; /* the known ones */
    size_t entry_bytes;
    unsigned count;
    struct layout_column {
        uint8_t id, bytes;
    } columns[LAYOUT_MAX_COLUMNS];
};

struct entry_layout entry_layout_of(unsigned algs);
void entry_layout_write(struct byte_writer *writer, const struct entry_layout *layout);
void entry_layout_read(struct byte_reader *reader, struct entry_layout *layout);

/* The fixed-size form, in a table file. Digests that have no column are left out. */
void entry_encode(const struct entry_layout *layout, uint8_t *bytes, const struct entry *entry);
void entry_decode(const struct entry_layout *layout, const uint8_t *bytes, struct entry *entry);

static inline uint64_t entry_decode_csum(const uint8_t *bytes)
{
    return load_le(bytes, 8);
}

/* Adds the entry's digests to an encoded one, if that has the same csum and generation. */
void entry_merge(const struct entry_layout *layout, uint8_t *bytes, const struct entry *entry);

/* The strong digests that an encoded entry is without. A block of zeros needs none. */
unsigned entry_missing_algs(const struct entry_layout *layout, const uint8_t *bytes);

/* The packed form, in a record, which has no generation and no room for absent digests. */
size_t entry_packed_bytes(const struct entry *entry);
void entry_pack(struct byte_writer *writer, const struct entry_layout *layout,
                const struct entry *entry);
void entry_unpack(struct byte_reader *reader, const struct entry_layout *layout,
                  struct entry *entry);

#endif
