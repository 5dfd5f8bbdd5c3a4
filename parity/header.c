#include "parity/header.h"

#include "store/crypto/seal.h"

#define MAGIC "sumfs-RS"
#define VERSION 2

/* Only the csum is encrypted, since it depends on the plaintext. */
enum {
    AT_VERSION = sizeof(MAGIC) - 1,
    AT_PERCENT = AT_VERSION + 2,
    AT_ENCRYPTED = AT_PERCENT + 1,
    AT_LENGTH = AT_ENCRYPTED + 1,
    AT_INDEX = AT_LENGTH + 4,
    AT_STAMP = AT_INDEX + 8,
    AT_SUMMARY = AT_STAMP + 8,
    AT_SALT = AT_SUMMARY + HEADER_CHECK_BYTES,
    AT_CSUM = AT_SALT + SALT_BYTES,
};

_Static_assert(AT_CSUM + 8 + SEAL_MAX_BYTES <= SHARD_BYTES, "the fields fit a sector");

/* Writes the fields up to the stamp. */
static void name_group(uint8_t *sector, const struct group *group)
{
    memcpy(sector, MAGIC, AT_VERSION);
    store_le(sector + AT_VERSION, VERSION, 2);
    sector[AT_PERCENT] = (uint8_t)group->layout.percent;
    sector[AT_ENCRYPTED] = group->layout.encrypted;
    store_le(sector + AT_LENGTH, group->content.end - group->content.start, 4);
    store_le(sector + AT_INDEX, group->index, 8);
}

int header_encode(uint8_t sector[SHARD_BYTES], const struct parity_header *header,
                  const struct group *group, const uint8_t *key)
{
    memset(sector, 0, SHARD_BYTES);
    name_group(sector, group);
    store_le(sector + AT_STAMP, header->stamp, 8);
    memcpy(sector + AT_SUMMARY, header->summary, HEADER_CHECK_BYTES);
    store_le(sector + AT_CSUM, header->csum, 8);
    return seal_wrap(key, sector, AT_CSUM, SHARD_BYTES, sector + AT_SALT);
}

bool header_decode(uint8_t sector[SHARD_BYTES], struct parity_header *header,
                   const struct group *group, const uint8_t *key)
{
    uint8_t name[AT_STAMP];

    name_group(name, group);
    if (memcmp(sector, name, sizeof(name)) != 0 ||
        seal_unwrap(key, sector, AT_CSUM, SHARD_BYTES, sector + AT_SALT))
        return false;
    header->stamp = load_le(sector + AT_STAMP, 8);
    memcpy(header->summary, sector + AT_SUMMARY, HEADER_CHECK_BYTES);
    header->csum = load_le(sector + AT_CSUM, 8);
    return true;
}
