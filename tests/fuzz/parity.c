/*
 * Any damage to a parity file and to its data. The input can have checks and checksums made to fit
 * afterwards, so that the damage gets past them. Where it does not, a region must pass its check
 * only if it is whole, and the decoder must heal exactly the stripes that have enough shards left.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "parity/decoder.h"
#include "store/crypto/seal.h"

/* A byte picks the sample. Edits follow, each with a kind, a sector, an offset and a value. */
#define EDIT_BYTES 8
#define MAX_EDITS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

/* A file of one group. Its pages are never decrypted, so any bytes will do for them. */
struct sample {
    struct parity_layout layout;
    struct group group;
    struct parity_header header;
    uint8_t *stored, *region;
    int data_fd;
};

static struct sample samples[] = {
    {.layout = {5, false, 1}},      {.layout = {50, false, 30000}},
    {.layout = {20, true, 50000}},  {.layout = {10, false, 540000}}, /* two stripes */
    {.layout = {4, true, 1100000}},                                  /* check pages */
};

static struct batcher *batcher;
static struct parity_file file = {.direct.fd = -1}, copy = {.direct.fd = -1};

/* What the edits of one input have done. */
struct trial {
    const struct sample *sample;
    bool parity_changed, forged;
    size_t spoiled_count;
    uint32_t spoiled[MAX_EDITS]; /* data shards */
};

static void require_at(bool condition, int line)
{
    if (!condition) {
        fprintf(stderr, "the requirement in line %d does not hold\n", line);
        abort();
    }
}

#define require(condition) require_at(condition, __LINE__)

static int new_file(void)
{
    int fd = memfd_create("sumfs-fuzz", MFD_CLOEXEC);

    require(fd >= 0);
    return fd;
}

static void write_at(int fd, const uint8_t *bytes, size_t length, uint64_t offset)
{
    require(io_write_at(fd, bytes, length, offset, NULL) == 0);
}

static const uint8_t *right_shard(const struct sample *sample, uint32_t shard)
{
    return sample->stored + (size_t)shard * SHARD_BYTES;
}

static void restore_shard(const struct sample *sample, uint32_t shard)
{
    struct range range = group_shard_range(&sample->group, shard);

    write_at(sample->data_fd, right_shard(sample, shard), range.end - range.start, range.start);
}

static void make_sample(struct sample *sample)
{
    const struct group *group = &sample->group;
    struct checks checks;

    sample->group = group_at(&sample->layout, 0);
    sample->stored = calloc(group->data_shards, SHARD_BYTES);
    sample->region = malloc(group->region.end);
    sample->data_fd = new_file();

    uint8_t *parity = calloc(1, group_parity_bytes(group));
    require(sample->stored && sample->region && parity && checks_init(&checks, group) == 0);
    for (size_t i = 0; i < group->stored.end; i++)
        sample->stored[i] = (uint8_t)(1 + i % 251);
    write_at(sample->data_fd, sample->stored, group->stored.end, 0);
    erasure_encode(&group->code, 0, group->data_shards, sample->stored, parity);
    for (uint32_t i = 0; i < group->data_shards; i++)
        checks_set(&checks, i, right_shard(sample, i));
    for (uint32_t i = 0; i < group_parity_shards(group); i++)
        checks_set(&checks, group->data_shards + i, parity + (size_t)i * SHARD_BYTES);
    checks_finish(&checks, sample->header.summary);
    require(parity_write_region(&file, &sample->header, &checks, parity) == 0);
    require(io_read_at(file.fd, sample->region, group->region.end, 0) > 0);
    checks_destroy(&checks);
    free(parity);
}

static void set_up(void)
{
    require(batcher_open(&batcher, &(struct batcher_options){.backend = BACKEND_XXHASH}) == 0);
    file.fd = new_file();
    copy.fd = new_file();
    for (size_t i = 0; i < ARRAY_LENGTH(samples); i++)
        make_sample(&samples[i]);
}

/* Changes up to three bytes of a sector, and may then repair the checksum that a header ends in. */
static void edit_sector(uint64_t start, const uint8_t *edit, bool seals)
{
    uint8_t sector[SHARD_BYTES] = {0};
    size_t offset = load_le(edit + 3, 2) % SHARD_BYTES;

    io_read_at(file.fd, sector, SHARD_BYTES, start);
    for (size_t i = 0; i < 3 && offset + i < SHARD_BYTES; i++)
        sector[offset + i] ^= edit[5 + i];
    require(!seals || seal_wrap(NULL, sector, 0, SHARD_BYTES, NULL) == 0);
    write_at(file.fd, sector, SHARD_BYTES, start);
}

/* Makes the headers and the checks agree with the check pages and the parity shards as they are. */
static void forge_checks(const struct sample *sample)
{
    const struct group *group = &sample->group;
    struct parity_header header = sample->header;
    uint8_t *parity = malloc(group_parity_bytes(group));
    struct checks checks;

    require(parity && checks_init(&checks, group) == 0);
    parity_read_checks(&file, &header, &checks);
    parity_read_shards(&file, group, 0, group_parity_shards(group), parity);
    for (uint32_t i = 0; i < group_parity_shards(group); i++)
        checks_set(&checks, group->data_shards + i, parity + (size_t)i * SHARD_BYTES);
    checks_finish(&checks, header.summary);
    require(parity_write_region(&file, &header, &checks, parity) == 0);
    checks_destroy(&checks);
    free(parity);
}

static void spoil_shard(struct trial *trial, const uint8_t *edit)
{
    const struct sample *sample = trial->sample;
    uint32_t shard = (uint32_t)load_le(edit + 1, 2) % sample->group.data_shards;
    struct range range = group_shard_range(&sample->group, shard);
    uint64_t offset = range.start + load_le(edit + 3, 2) % (range.end - range.start);

    write_at(sample->data_fd, &(uint8_t){(uint8_t)~sample->stored[offset]}, 1, offset);
    trial->spoiled[trial->spoiled_count++] = shard;
}

enum edit_kind {
    EDIT_DATA,
    EDIT_SECTOR,
    EDIT_HEADER,
    EDIT_FORGE,
    EDIT_PUNCH,
    EDIT_RESIZE,
    EDIT_FAR,
    EDIT_KINDS,
};

static void apply(struct trial *trial, const uint8_t *edit)
{
    uint64_t end = trial->sample->group.region.end;
    uint64_t start = load_le(edit + 1, 2) * SHARD_BYTES % end;
    enum edit_kind kind = edit[0] % EDIT_KINDS;

    trial->parity_changed |= kind != EDIT_DATA;
    trial->forged |= kind == EDIT_HEADER || kind == EDIT_FORGE;
    if (kind == EDIT_DATA)
        spoil_shard(trial, edit);
    else if (kind == EDIT_SECTOR)
        edit_sector(start, edit, false);
    else if (kind == EDIT_HEADER)
        edit_sector(edit[1] % 2 ? end - SHARD_BYTES : 0, edit, true);
    else if (kind == EDIT_FORGE)
        forge_checks(trial->sample);
    else if (kind == EDIT_PUNCH)
        parity_free_range(&file, (struct range){start, start + (uint64_t)edit[3] * SHARD_BYTES});
    else if (kind == EDIT_RESIZE)
        require(ftruncate(file.fd, (off_t)(load_le(edit + 1, 4) % (2 * end))) == 0);
    else
        write_at(file.fd, edit, EDIT_BYTES, end + (load_le(edit + 1, 4) << edit[5] % 9));
}

static bool is_spoiled(const struct trial *trial, uint32_t shard)
{
    for (size_t i = 0; i < trial->spoiled_count; i++)
        if (trial->spoiled[i] == shard)
            return true;
    return false;
}

/* Whether a stripe has at most as many bad shards, of data and of parity, as it has rows. */
static bool must_heal(const struct trial *trial, uint32_t stripe)
{
    const struct group *group = &trial->sample->group;
    size_t lost = 0;

    for (uint32_t i = stripe; i < group->data_shards; i += group->code.stripes)
        lost += is_spoiled(trial, i);
    for (uint32_t i = stripe; i < group_parity_shards(group); i += group->code.stripes) {
        size_t offset = (1 + (size_t)group->check_pages + i) * SHARD_BYTES;
        uint8_t shard[SHARD_BYTES];

        parity_read_shards(&file, group, i, 1, shard);
        lost += memcmp(shard, trial->sample->region + offset, SHARD_BYTES) != 0;
    }
    return lost <= group->code.parity_rows;
}

/* Returns whether the decoder gives the shard's right bytes. */
static bool read_shard(const struct sample *sample, struct decoder *decoder, uint32_t shard)
{
    struct content content = {.inode.fd = sample->data_fd, .filter = decoder_filter(decoder)};
    struct range range = group_shard_range(&sample->group, shard);
    size_t length = range.end - range.start;
    uint8_t bytes[SHARD_BYTES];

    require(content_read_stored(&content, bytes, length, range.start) == (ssize_t)length);
    return memcmp(bytes, right_shard(sample, shard), length) == 0;
}

static void decode(const struct trial *trial, const struct parity_header *header, uint32_t other)
{
    const struct sample *sample = trial->sample;
    const struct group *group = &sample->group;
    struct decoder *decoder = decoder_new(batcher, &file, group, header);
    struct checks checks;

    require(decoder && checks_init(&checks, group) == 0);
    parity_read_checks(&file, header, &checks);

    bool honest = !trial->forged && !memchr(checks.lost, true, sizeof(checks.lost));
    for (size_t i = 0; i <= trial->spoiled_count; i++) {
        uint32_t shard = i < trial->spoiled_count ? trial->spoiled[i] : other;
        bool right = read_shard(sample, decoder, shard);
        const uint8_t *replacement = decoder_replacement(decoder, shard);

        if (!honest)
            continue;
        require(right ==
                (!is_spoiled(trial, shard) || must_heal(trial, shard % group->code.stripes)));
        require((replacement != NULL) == (right && is_spoiled(trial, shard)));
    }
    require(trial->parity_changed || !decoder_found_bad_parity(decoder));

    /* With nonces, an offer needs the file's keys. */
    if (!group->has_nonces) {
        require(decoder_offer(decoder, other, right_shard(sample, other), SHARD_BYTES) == 0);
        decoder_retry(decoder);
        require(read_shard(sample, decoder, other) || !honest);
    }
    checks_destroy(&checks);
    decoder_free(decoder);
}

static bool has_region(const struct parity_file *holder, const uint8_t *region, size_t length)
{
    uint8_t *found = calloc(1, length);

    require(found && io_read_at(holder->fd, found, length, 0) >= 0);

    bool same = memcmp(found, region, length) == 0;
    free(found);
    return same;
}

static void check_region(const struct trial *trial, const struct parity_header *header)
{
    const struct sample *sample = trial->sample;
    int verdict = parity_check_region(&file, &sample->group, header);

    require(verdict == 0 || verdict == 1);
    require(trial->forged ||
            verdict == has_region(&file, sample->region, sample->group.region.end));
    require(ftruncate(copy.fd, 0) == 0 && parity_copy(&copy, &file, &sample->layout) == 0);
    require(parity_check_region(&copy, &sample->group, header) >= verdict);
    require(lseek(copy.fd, 0, SEEK_END) <= (off_t)sample->group.region.end);
}

/* Takes the file for the parity of a much longer one. The walk over its groups must end. */
static void walk_groups(struct parity_layout layout)
{
    unsigned groups = 0;

    layout.size <<= 32;
    for (uint64_t offset = 0, next;
         (next = parity_next_group(&file, &layout, offset)) != UINT64_MAX; groups++) {
        require(next >= offset && next < layout.size && groups <= 2 * MAX_EDITS);
        offset = group_at(&layout, next).content.end;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    if (!batcher)
        set_up();
    if (!length || length > 1 + MAX_EDITS * EDIT_BYTES)
        return 0;

    const struct sample *sample = &samples[data[0] % ARRAY_LENGTH(samples)];
    struct trial trial = {.sample = sample};
    struct parity_header header;

    require(ftruncate(file.fd, 0) == 0);
    write_at(file.fd, sample->region, sample->group.region.end, 0);
    for (size_t at = 1; at + EDIT_BYTES <= length; at += EDIT_BYTES)
        apply(&trial, data + at);

    walk_groups(sample->layout);
    if (parity_read_header(&file, &sample->group, NULL, &header)) {
        require(trial.forged || memcmp(&header, &sample->header, sizeof(header)) == 0);
        check_region(&trial, &header);
        decode(&trial, &header, data[length - 1] % sample->group.data_shards);
    } else {
        require(trial.parity_changed);
        require(ftruncate(copy.fd, 0) == 0 && parity_copy(&copy, &file, &sample->layout) == 0);
    }
    for (size_t i = 0; i < trial.spoiled_count; i++)
        restore_shard(sample, trial.spoiled[i]);
    return 0;
}
