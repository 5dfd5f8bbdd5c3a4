#include "parity/keyless.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "parity/decoder.h"
#include "store/crypto/pages.h"
#include "store/privileges.h"
#include "store/record_xattr.h"

#define PIECE_SHARDS 256

struct keyless_file {
    const struct keyless_request *request;
    struct keyless_result *result;
    struct stat st;
    struct record_head head;
    struct parity_layout layout;
    struct parity_file parity;
    struct direct_reader direct;
    struct content content;
    uint8_t *piece;
    uint64_t groups; /* that were found with current parity */
    int write_fd;    /* negative in the first reading, which writes nothing */
};

struct keyless_group {
    struct group group;
    struct parity_header header;
    struct checks checks;
    struct decoder *decoder;
    uint32_t *bad, bad_count; /* the data shards that fail their checks */
};

/* With zeros past the end of the file, and where the disk fails, for which it returns false. */
static bool read_pages(const struct keyless_file *file, uint64_t offset, size_t count,
                       uint8_t *pages)
{
    ssize_t got = content_read_stored(&file->content, pages, count * SHARD_BYTES, offset);
    size_t kept = got < 0 ? 0 : (size_t)got;

    memset(pages + kept, 0, count * SHARD_BYTES - kept);
    return got >= 0;
}

/* The last page would pass its check if all that it has lost is zeros. */
static bool is_cut_short(const struct keyless_file *file, uint64_t offset)
{
    uint64_t end = offset + SHARD_BYTES;

    return end == pages_stored_size(file->head.size) && (uint64_t)file->st.st_size < end;
}

static int find_bad_shards(struct keyless_file *file, struct keyless_group *at)
{
    struct keyless_result *result = file->result;

    for (uint32_t first = 0; first < at->group.data_shards; first += PIECE_SHARDS) {
        uint64_t offset = group_shard_range(&at->group, first).start;
        uint32_t count = (uint32_t)min_u64(PIECE_SHARDS, at->group.data_shards - first);

        if (is_cancelled(file->request->cancel))
            return -EINTR;

        bool all_read = read_pages(file, offset, count, file->piece);
        for (uint32_t i = 0; i < count; i++) {
            uint8_t *page = file->piece + (size_t)i * SHARD_BYTES;
            bool read = all_read || read_pages(file, offset + (uint64_t)i * SHARD_BYTES, 1, page);
            enum shard_verdict verdict =
                read ? checks_judge(&at->checks, first + i, page) : SHARD_BAD;

            result->unreadable |= !read;
            result->unchecked |= verdict == SHARD_UNKNOWN;
            if (verdict == SHARD_BAD || is_cut_short(file, offset + (uint64_t)i * SHARD_BYTES))
                at->bad[at->bad_count++] = first + i;
        }
        result->bytes_read += (uint64_t)count * CIPHER_PAYLOAD_BYTES;
    }
    return 0;
}

static bool are_unrelated(const uint8_t *one, const uint8_t *other, size_t length)
{
    size_t equal = 0;

    for (size_t i = 0; i < length; i++)
        equal += one[i] == other[i];
    return 2 * equal < length;
}

/*
 * A backup that was taken during a write can pair new pages with an old record. A write leaves a
 * sound head with another nonce and another tag, which rot does not. right may be NULL.
 */
static bool may_be_newer(const struct keyless_group *at, uint32_t shard, const uint8_t *found,
                         const uint8_t *right)
{
    if (!pages_has_head(found))
        return false;
    if (right)
        return are_unrelated(pages_nonce(found), pages_nonce(right), PAGE_NONCE_BYTES) &&
               are_unrelated(pages_tag(found), pages_tag(right), GCM_TAG_BYTES);
    return at->group.has_nonces &&
           are_unrelated(pages_nonce(found), checks_nonce(&at->checks, shard), PAGE_NONCE_BYTES);
}

static bool read_from_copy(const struct keyless_file *file, const struct keyless_group *at,
                           uint32_t shard, uint8_t *page)
{
    return io_read_at(file->request->copy_fd, page, SHARD_BYTES,
                      group_shard_range(&at->group, shard).start) == SHARD_BYTES &&
           checks_judge(&at->checks, shard, page) == SHARD_GOOD;
}

static int heal_shard(struct keyless_file *file, struct keyless_group *at, uint32_t shard)
{
    struct read_filter *filter = decoder_filter(at->decoder);
    uint64_t offset = group_shard_range(&at->group, shard).start;
    uint64_t start = offset / SHARD_BYTES * CIPHER_PAYLOAD_BYTES;
    uint8_t *found = file->piece, *right = file->piece + SHARD_BYTES;
    bool copied = read_from_copy(file, at, shard, right);
    ssize_t got = copied ? 0 : filter->read(filter, &file->content, right, SHARD_BYTES, offset);

    if (got < 0)
        return (int)got;
    if (checks_judge(&at->checks, shard, right) != SHARD_GOOD)
        right = NULL;
    read_pages(file, offset, 1, found);
    file->result->may_be_newer |= may_be_newer(at, shard, found, right);
    file->result->repairable &= right != NULL;
    file->result->used_copy |= copied;
    ranges_add_widening(
        &file->result->damage,
        (struct range){start, min_u64(start + CIPHER_PAYLOAD_BYTES, file->head.size)});
    return right && file->write_fd >= 0 && !file->result->may_be_newer
               ? io_write_at(file->write_fd, right, SHARD_BYTES, offset, NULL)
               : 0;
}

static int heal_group(struct keyless_file *file, struct keyless_group *at)
{
    at->decoder = decoder_new(file->request->batcher, &file->parity, &at->group, &at->header);

    int error = at->decoder ? 0 : -ENOMEM;
    for (uint32_t i = 0; i < at->bad_count && !error; i++)
        if (read_from_copy(file, at, at->bad[i], file->piece))
            error = decoder_offer(at->decoder, at->bad[i], file->piece, SHARD_BYTES);
    for (uint32_t i = 0; i < at->bad_count && !error; i++)
        error = is_cancelled(file->request->cancel) ? -EINTR : heal_shard(file, at, at->bad[i]);
    decoder_free(at->decoder);
    return error;
}

/* A group of holes has no parity. The last is never one, since its last page holds the size. */
static bool is_hole(struct keyless_file *file, const struct group *group)
{
    for (uint64_t at = group->stored.start;
         (at = io_next_data(file->content.inode.fd, at)) < group->stored.end;) {
        at = round_down(at, SHARD_BYTES);

        size_t count = min_u64(PIECE_SHARDS, (group->stored.end - at) / SHARD_BYTES);
        if (!read_pages(file, at, count, file->piece) ||
            !io_is_zero(file->piece, count * SHARD_BYTES))
            return false;
        at += count * SHARD_BYTES;
    }
    return group->content.end < file->head.size;
}

static int check_group(struct keyless_file *file, struct keyless_group *at)
{
    bool has_header = parity_read_header(&file->parity, &at->group, NULL, &at->header);

    if (!has_header || at->header.stamp != file->head.parity.stamp) {
        file->result->unchecked |= has_header || !is_hole(file, &at->group);
        return 0;
    }
    file->groups++;
    at->bad = calloc(at->group.data_shards, sizeof(*at->bad));
    at->bad_count = 0;

    int result = checks_init(&at->checks, &at->group) || !at->bad
                     ? -ENOMEM
                     : parity_check_region(&file->parity, &at->group, &at->header);
    if (result >= 0) {
        file->result->parity_damaged |= !result;
        parity_read_checks(&file->parity, &at->header, &at->checks);
        result = find_bad_shards(file, at);
    }
    if (!result && at->bad_count)
        result = heal_group(file, at);
    checks_destroy(&at->checks);
    free(at->bad);
    return result;
}

/* Those that have any of this content. */
static int check_groups(struct keyless_file *file, struct ranges chosen)
{
    struct keyless_group at = {0};
    int error = 0;

    while (!error && at.group.content.end < file->head.size) {
        at.group = group_at(&file->layout, at.group.content.end);
        if (is_cancelled(file->request->cancel))
            error = -EINTR;
        else if (ranges_overlap(&chosen, at.group.content))
            error = check_group(file, &at);
    }
    return error;
}

/* What follows the last page is never cut off, since nothing here could bring it back. */
static void check_length(struct keyless_file *file)
{
    struct keyless_result *result = file->result;
    uint64_t size = file->head.size, stored_size = (uint64_t)file->st.st_size;

    if (stored_size <= pages_stored_size(size))
        return;
    read_pages(file, round_down(stored_size - 1, SHARD_BYTES), 1, file->piece);
    result->may_be_newer |= pages_has_head(file->piece);
    result->repairable = false;
    ranges_add_widening(&result->damage,
                        (struct range){size, size + stored_size - pages_stored_size(size)});
}

static int heal(struct keyless_file *file)
{
    const struct timespec times[2] = {{0, UTIME_OMIT}, file->st.st_mtim};
    int fd = file->write_fd = stat_overlay_open(file->content.inode, O_RDWR);

    if (fd < 0)
        return fd;

    struct privileges privileges = privileges_of(fd);
    /* Whoever may write to a file but not set its mtime learns that before it changes. */
    int error = io_result(futimens(fd, times));
    if (!error)
        error = check_groups(file, file->result->damage);

    int restored = futimens(fd, times) < 0 ? io_error() : privileges_restore(fd, &privileges);
    if (!restored)
        restored = io_result(fsync(fd));
    close(fd);
    return error ? error : restored;
}

static int check_file(struct keyless_file *file)
{
    const struct keyless_request *request = file->request;
    struct keyless_result *result = file->result;
    int error = io_result(fstat(request->inode.fd, &file->st));

    if (!error)
        error = check_groups(file, (struct ranges){1, {{0, RANGE_ENDLESS}}});
    if (error)
        return error;
    check_length(file);
    result->unchecked |= file->groups < file->head.parity.groups;
    /* Only the key can say whether a list of digests still speaks against the file. */
    result->unchecked |=
        stat_overlay_get_attribute(request->inode, EVIDENCE_ATTRIBUTE, NULL, 0) != -ENODATA;
    /* An empty file has no page to show whether it was emptied on purpose. */
    result->repairable &= file->st.st_size > 0;
    return request->heals && result->damage.count && !result->may_be_newer && file->st.st_size
               ? heal(file)
               : 0;
}

int keyless_check(const struct keyless_request *request, struct keyless_result *result)
{
    struct keyless_file file = {request, result, .direct.fd = -1, .write_fd = -1};
    const struct parity_link *link = &file.head.parity;
    int error = record_load_head(request->inode, &file.head);

    *result = (struct keyless_result){.repairable = true};
    result->unchecked = error || (file.head.size && (!link->stamp || link->on_hold));
    if (result->unchecked)
        return error == -ENODATA || error == -EBADMSG ? 0 : error;
    file.layout = (struct parity_layout){link->percent, true, file.head.size};
    file.piece = aligned_alloc(DIRECT_ALIGN, (size_t)PIECE_SHARDS * SHARD_BYTES);
    file.content =
        (struct content){.inode = {stat_overlay_open(request->inode, O_RDONLY), request->inode.key},
                         .direct = request->cached ? NULL : &file.direct};
    parity_file_init(&file.parity, request->volume, &file.content.keys);

    error = file.content.inode.fd < 0 ? file.content.inode.fd : file.piece ? 0 : -ENOMEM;
    if (!error && !request->cached)
        error = direct_open(&file.direct, request->inode);
    if (!error && file.head.size)
        error = parity_file_open(&file.parity, &link->id,
                                 request->cached ? PARITY_READ : PARITY_READ_DISK);
    if (!error)
        error = check_file(&file);
    parity_file_close(&file.parity);
    direct_close(&file.direct);
    io_close(file.content.inode.fd);
    free(file.piece);
    return error;
}
