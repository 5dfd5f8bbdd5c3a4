/*
 * Any bytes as a table's pages, sealed so that they get past the checksum, and then damaged. The
 * entries that a table hands out must add up to the total that it gives.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/util.h"
#include "store/table.h"

#define PAGES 16
/* The header chooses the size of an entry, which is more than that of its csum. */
#define ENTRIES (PAGES * (TABLE_PAYLOAD_BYTES / sizeof(uint64_t)))

/* Each piece of input is a page number, what to do with it, and bytes to repeat over it. */
#define PIECE_BYTES 83

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

static char folder[] = P_tmpdir "/sumfs-fuzz-XXXXXX";
static struct volume volume = {.use = VOLUME_COMMAND, .meta_fd = -1};
static const struct file_keys plain;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void remove_folder(void)
{
    for (int byte = 0; byte < 256; byte++) {
        char name[3];

        snprintf(name, sizeof(name), "%02x", byte);
        unlinkat(volume.meta_fd, name, AT_REMOVEDIR);
    }
    rmdir(folder);
}

/* Any version and any columns, whether or not they are allowed. */
static struct table_header header_of(const uint8_t *piece)
{
    struct table_header header = {
        .version = piece[6] % 4,
        .layout.count = piece[7] % (LAYOUT_MAX_COLUMNS + 1),
        .owner = {piece[2] % 2, piece[3] % 2},
        .open = piece[4] % 2,
        .file_csum = piece[5] % 2,
    };

    memcpy(header.layout.columns, piece + 8, sizeof(header.layout.columns));
    return header;
}

static void write_piece(const struct table_file *file, const uint8_t *piece)
{
    uint64_t page = piece[0] % PAGES;
    uint8_t payload[TABLE_PAYLOAD_BYTES];
    struct table_header header = header_of(piece);

    for (size_t i = 0; i < sizeof(payload); i++)
        payload[i] = piece[2 + i % (PIECE_BYTES - 2)];
    if (piece[1] < 192)
        require(table_file_write(file, page, payload) == 0);
    else if (piece[1] < 224)
        require(table_file_write_header(file, &header) == 0);
    else if (piece[1] < 248)
        require(io_write_at(file->fd, payload, piece[2], load_le(piece + 3, 2), NULL) == 0);
    else
        require(ftruncate(file->fd, (off_t)load_le(piece + 3, 2)) == 0);
}

static void check_copy(struct table *table, struct blocks blocks, uint64_t file_csum)
{
    struct table_params params = {.volume = &volume, .keys = &plain, .algs = DIGEST_STRONG};
    struct table_totals totals = {0};
    struct table *copy;

    if (table_copy(&copy, &params, table, file_csum) < 0)
        return;
    require(table_total(copy, blocks, &totals) >= 0 && totals.file_csum == file_csum);
    table_free(copy, true);
}

static void exercise(struct table *table, uint64_t cut)
{
    static struct entry entries[ENTRIES];
    struct table_totals totals = {0}, after = {0};
    struct blocks all = {0, ENTRIES};
    uint64_t file_csum = 0;
    bool readable = table_get(table, all, entries) >= 0;

    if (table_total(table, all, &totals) < 0 || !readable)
        return;
    for (uint64_t i = 0; i < ENTRIES; i++)
        file_csum += csum_term(i, entries[i].csum);
    require(file_csum == totals.file_csum);
    check_copy(table, all, file_csum);
    if (table_own(table) == 0 &&
        table_clear(table, (struct blocks){cut, UINT64_MAX}, &file_csum) == 0)
        require(table_total(table, all, &after) >= 0 && after.file_csum == file_csum);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    struct table_params params = {.volume = &volume, .keys = &plain};
    struct table_file file = {.keys = &plain};
    struct table *table;

    if (volume.meta_fd < 0) {
        require(mkdtemp(folder) && atexit(remove_folder) == 0);
        volume.meta_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    require(table_file_create(&file, &volume, 0) == 0);
    require(table_file_write_header(&file, &(struct table_header){.version = 1}) == 0);
    for (size_t at = 0; at + PIECE_BYTES <= length; at += PIECE_BYTES)
        write_piece(&file, data + at);

    struct record record = {.external = true, .open = length % 2, .table_id = file.id};
    if (table_load(&table, &params, &record, NULL) == 0) {
        exercise(table, length % ENTRIES);
        table_free(table, true);
    }
    meta_object_remove(&volume, OBJECT_TABLE, &file.id);
    close(file.fd);
    return 0;
}
