#include "parity/decoder.h"

#include <stdlib.h>

#include "base/io.h"
#include "parity/solver.h"
#include "store/crypto/pages.h"

/* Stripes are rebuilt this many at a time, so that a disk is read in runs. It takes up to 16 MiB.
 */
#define WINDOW_STRIPES SOLVER_MAX_STRIPES

#define MAX_WINDOWS (2 * GROUP_BYTES / SHARD_BYTES / WINDOW_STRIPES)

/* Shards that are kept beyond the number of parity shards: a copy's, or zeros. */
#define SPARE_SHARDS (64 * MIB / SHARD_BYTES)

/* A data shard whose right bytes are at hand. */
struct known_shard {
    bool bad_on_disk;
    uint8_t bytes[SHARD_BYTES];
};

struct decoder {
    struct read_filter filter;
    struct batcher *batcher;
    const struct parity_file *file;
    struct group group;
    struct checks checks;
    bool found_bad_parity;
    bool all_zeros, counted_data, holds_much_data;
    struct range wanted;         /* the data shards that are being read */
    uint32_t tried[MAX_WINDOWS]; /* the end of those that each was last rebuilt for, or 0 */
    size_t known_count;
    struct known_shard *known[];
};

/* The shards of some adjacent stripes: each data column's, and then each parity row's. */
struct window {
    uint32_t first_stripe, stripes;
    enum shard_verdict verdicts[ERASURE_MAX_COLUMNS][WINDOW_STRIPES];
    struct stripe_system systems[WINDOW_STRIPES];
    uint8_t (*shards)[WINDOW_STRIPES][SHARD_BYTES];
};

static int remember(struct decoder *decoder, uint32_t shard, const uint8_t *bytes, bool bad_on_disk)
{
    struct known_shard *known = decoder->known[shard] = malloc(sizeof(*known));

    if (!known)
        return -ENOMEM;
    known->bad_on_disk = bad_on_disk;
    memcpy(known->bytes, bytes, SHARD_BYTES);
    decoder->known_count++;
    return 0;
}

void decoder_forget(struct decoder *decoder, uint32_t shard)
{
    decoder->known_count -= decoder->known[shard] != NULL;
    free(decoder->known[shard]);
    decoder->known[shard] = NULL;
}

/* Fills whole shards, with zeros past the end of the file. Returns false if the disk fails. */
static bool read_disk(const struct decoder *decoder, const struct content *content, uint32_t first,
                      size_t count, uint8_t *shards)
{
    uint64_t start = group_shard_range(&decoder->group, first).start;
    size_t length = min_u64(count * SHARD_BYTES, decoder->group.stored.end - start);
    ssize_t got =
        direct_read(content->direct, content->inode.fd, shards, count * SHARD_BYTES, start);
    size_t kept = got < 0 ? 0 : min_u64((size_t)got, length);

    memset(shards + kept, 0, count * SHARD_BYTES - kept);
    return got >= 0;
}

/* Reads up to WINDOW_STRIPES data shards, with the known ones in place of the bad. */
static void read_data(struct decoder *decoder, const struct content *content, uint32_t first,
                      size_t count, uint8_t *shards, enum shard_verdict *verdicts)
{
    bool all_read = read_disk(decoder, content, first, count, shards);

    for (size_t i = 0; i < count; i++) {
        uint32_t shard = first + (uint32_t)i;
        struct known_shard *known = decoder->known[shard];
        uint8_t *bytes = shards + i * SHARD_BYTES;

        verdicts[i] = all_read || read_disk(decoder, content, shard, 1, bytes)
                          ? checks_judge(&decoder->checks, shard, bytes)
                          : SHARD_BAD;
        if (verdicts[i] != SHARD_GOOD && known) {
            known->bad_on_disk = true;
            memcpy(bytes, known->bytes, SHARD_BYTES);
            verdicts[i] = SHARD_GOOD;
        }
    }
}

static uint32_t shard_in(const struct decoder *decoder, const struct window *window, size_t column,
                         size_t stripe)
{
    return (uint32_t)(column * decoder->group.code.stripes + window->first_stripe + stripe);
}

/* The places past the last data shard stay as they are: zeros, and good. */
static void read_window(struct decoder *decoder, const struct content *content,
                        struct window *window)
{
    const struct group *group = &decoder->group;
    size_t columns = group->code.data_columns;

    for (size_t column = 0; column < columns; column++) {
        uint32_t first = shard_in(decoder, window, column, 0);

        memset(window->shards[column], 0, (size_t)window->stripes * SHARD_BYTES);
        if (first < group->data_shards)
            read_data(decoder, content, first, min_u64(window->stripes, group->data_shards - first),
                      window->shards[column][0], window->verdicts[column]);
    }
    for (size_t row = 0; row < group->code.parity_rows; row++) {
        uint32_t first = shard_in(decoder, window, row, 0);

        parity_read_shards(decoder->file, group, first, window->stripes,
                           window->shards[columns + row][0]);
        for (uint32_t i = 0; i < window->stripes; i++) {
            window->verdicts[columns + row][i] = checks_judge(
                &decoder->checks, group->data_shards + first + i, window->shards[columns + row][i]);
            decoder->found_bad_parity |= window->verdicts[columns + row][i] == SHARD_BAD;
        }
    }
}

/* Where checks are lost, the reader knows no more than that the damage is in what it wants. */
static bool is_erased(const struct decoder *decoder, const struct window *window, size_t column,
                      size_t stripe)
{
    uint32_t shard = shard_in(decoder, window, column, stripe);

    if (window->verdicts[column][stripe] == SHARD_UNKNOWN)
        return decoder->wanted.start <= shard && shard < decoder->wanted.end;
    return window->verdicts[column][stripe] == SHARD_BAD;
}

/* Pairs each lost column of a stripe with a row. Leaves no erasures if there are too few rows. */
static void set_up_system(const struct decoder *decoder, struct window *window, size_t stripe)
{
    const struct erasure_code *code = &decoder->group.code;
    struct stripe_system *system = &window->systems[stripe];
    struct erasures *erasures = &system->erasures;
    size_t row = 0;

    for (size_t column = 0; column < code->data_columns; column++) {
        system->shards[column] = window->shards[column][stripe];
        if (!is_erased(decoder, window, column, stripe))
            continue;
        while (row < code->parity_rows &&
               window->verdicts[code->data_columns + row][stripe] == SHARD_BAD)
            row++;
        if (row == code->parity_rows) {
            erasures->count = 0;
            return;
        }
        system->rebuilt[erasures->count] = window->shards[column][stripe];
        system->shards[column] = window->shards[code->data_columns + row][stripe];
        erasures->columns[erasures->count] = (uint8_t)column;
        erasures->rows[erasures->count++] = (uint8_t)row++;
    }
}

/* Keeps the rebuilt shards that pass their checks. Returns 1 if any does not, 0, or -ENOMEM. */
static int keep_rebuilt(struct decoder *decoder, const struct window *window)
{
    int result = 0;

    for (size_t stripe = 0; stripe < window->stripes; stripe++) {
        const struct stripe_system *system = &window->systems[stripe];

        for (size_t i = 0; i < system->erasures.count; i++) {
            uint32_t shard = shard_in(decoder, window, system->erasures.columns[i], stripe);

            decoder_forget(decoder, shard);
            if (checks_judge(&decoder->checks, shard, system->rebuilt[i]) == SHARD_BAD)
                result = 1;
            else if (remember(decoder, shard, system->rebuilt[i], true))
                return -ENOMEM;
        }
    }
    return result;
}

static int solve_window(struct decoder *decoder, struct window *window)
{
    const struct erasure_code *code = &decoder->group.code;
    /* Without all the checks, nothing here would notice a wrong answer of the GPU. */
    bool on_gpu = batcher_backend(decoder->batcher) == BACKEND_CUDA && !decoder->found_bad_parity;

    for (size_t stripe = 0; stripe < window->stripes; stripe++)
        set_up_system(decoder, window, stripe);
    if (on_gpu &&
        solver_run_batched(decoder->batcher, code, window->systems, window->stripes) == 0 &&
        keep_rebuilt(decoder, window) == 0)
        return 0;

    int result = solver_run_here(code, window->systems, window->stripes);
    if (!result)
        result = keep_rebuilt(decoder, window);
    return result < 0 ? result : 0;
}

/* Rebuilds all that it can in the shard's window. */
static int rebuild_window(struct decoder *decoder, const struct content *content, uint32_t shard)
{
    const struct erasure_code *code = &decoder->group.code;
    uint32_t stripe = shard % code->stripes;
    struct window *window = calloc(1, sizeof(*window));

    if (!window)
        return -ENOMEM;
    window->first_stripe = (uint32_t)round_down(stripe, WINDOW_STRIPES);
    window->stripes = (uint32_t)min_u64(WINDOW_STRIPES, code->stripes - window->first_stripe);
    window->shards = aligned_alloc(DIRECT_ALIGN, (size_t)(code->data_columns + code->parity_rows) *
                                                     sizeof(*window->shards));
    if (window->shards)
        read_window(decoder, content, window);

    int error = window->shards ? solve_window(decoder, window) : -ENOMEM;
    free(window->shards);
    free(window);
    return error;
}

/*
 * More data in a plain group of zeros than parity could have healed is no rot, but someone's edit.
 * Returns 1 for that, 0, or -ENOMEM.
 */
static int holds_much_data(struct decoder *decoder, const struct content *content)
{
    const struct group *group = &decoder->group;
    uint8_t *shards = aligned_alloc(DIRECT_ALIGN, (size_t)WINDOW_STRIPES * SHARD_BYTES);
    enum shard_verdict verdicts[WINDOW_STRIPES];
    uint32_t bad = 0;

    if (!shards)
        return -ENOMEM;
    for (uint64_t at = group->stored.start;
         bad <= group_parity_shards(group) &&
         (at = io_next_data(content->inode.fd, at)) < group->stored.end;) {
        uint32_t first = group_shard_at(group, at);
        size_t count = min_u64(WINDOW_STRIPES, group->data_shards - first);

        read_data(decoder, content, first, count, shards, verdicts);
        for (size_t i = 0; i < count; i++)
            bad += verdicts[i] != SHARD_GOOD;
        at = group_shard_range(group, first).start + count * SHARD_BYTES;
    }
    free(shards);
    return bad > group_parity_shards(group);
}

/* An encrypted file's last page is never a hole, since it holds the size. */
static int remember_zeros(struct decoder *decoder, uint32_t shard)
{
    static const uint8_t zeros[SHARD_BYTES];
    const struct group *group = &decoder->group;
    uint8_t nonce[PAGE_NONCE_BYTES], page[SHARD_BYTES];
    struct page_plaintext last = {(group->layout.size - 1) / CIPHER_PAYLOAD_BYTES, nonce, zeros,
                                  (group->layout.size - 1) % CIPHER_PAYLOAD_BYTES + 1};

    if (!group->layout.encrypted ||
        group_shard_range(group, shard).start / SHARD_BYTES != last.index)
        return remember(decoder, shard, zeros, true);

    int error = keys_random(nonce, sizeof(nonce));
    if (!error)
        error = pages_seal(&decoder->file->keys, &last, page);
    return error ? error : remember(decoder, shard, page, true);
}

static int rebuild_zeros(struct decoder *decoder, const struct content *content, uint32_t shard)
{
    if (!decoder->group.layout.encrypted && !decoder->counted_data) {
        int result = holds_much_data(decoder, content);

        if (result < 0)
            return result;
        decoder->counted_data = true;
        decoder->holds_much_data = result;
    }
    return decoder->holds_much_data || decoder->known_count >= SPARE_SHARDS
               ? 0
               : remember_zeros(decoder, shard);
}

static int rebuild(struct decoder *decoder, const struct content *content, uint32_t shard,
                   enum shard_verdict verdict)
{
    uint32_t *tried = &decoder->tried[shard % decoder->group.code.stripes / WINDOW_STRIPES];

    if (decoder->known[shard])
        return 0;
    if (decoder->all_zeros)
        return rebuild_zeros(decoder, content, shard);
    if (*tried && (verdict == SHARD_BAD || *tried == decoder->wanted.end))
        return 0;
    *tried = (uint32_t)decoder->wanted.end;
    return rebuild_window(decoder, content, shard);
}

static ssize_t read_and_rebuild(struct read_filter *filter, const struct content *content,
                                uint8_t *buffer, size_t length, uint64_t offset)
{
    struct decoder *decoder = CONTAINER_OF(filter, struct decoder, filter);
    uint8_t *shards = aligned_alloc(DIRECT_ALIGN, (size_t)WINDOW_STRIPES * SHARD_BYTES);
    enum shard_verdict verdicts[WINDOW_STRIPES];
    int error = shards ? 0 : -ENOMEM;

    decoder->wanted = (struct range){group_shard_at(&decoder->group, offset),
                                     group_shard_at(&decoder->group, offset + length - 1) + 1};
    for (size_t done = 0, piece; !error && done < length; done += piece) {
        uint32_t first = group_shard_at(&decoder->group, offset + done);

        piece = min_u64(length - done, (size_t)WINDOW_STRIPES * SHARD_BYTES);

        uint32_t count = div_round_up(piece, SHARD_BYTES);
        read_data(decoder, content, first, count, shards, verdicts);
        for (uint32_t i = 0; !error && i < count; i++)
            if (verdicts[i] != SHARD_GOOD &&
                !(error = rebuild(decoder, content, first + i, verdicts[i])) &&
                decoder->known[first + i])
                memcpy(shards + (size_t)i * SHARD_BYTES, decoder->known[first + i]->bytes,
                       SHARD_BYTES);
        memcpy(buffer + done, shards, piece);
    }
    free(shards);
    return error ? error : (ssize_t)length;
}

struct decoder *decoder_new(struct batcher *batcher, const struct parity_file *file,
                            const struct group *group, const struct parity_header *header)
{
    struct decoder *decoder =
        calloc(1, sizeof(*decoder) + group->data_shards * sizeof(struct known_shard *));

    if (!decoder)
        return NULL;
    decoder->filter = (struct read_filter){read_and_rebuild};
    decoder->batcher = batcher;
    decoder->file = file;
    decoder->group = *group;
    decoder->all_zeros = !header;
    if (checks_init(&decoder->checks, &decoder->group)) {
        free(decoder);
        return NULL;
    }
    decoder->found_bad_parity = header && !parity_read_checks(file, header, &decoder->checks);
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    for (uint32_t shard = 0; decoder->known_count; shard++)
        decoder_forget(decoder, shard);
    checks_destroy(&decoder->checks);
    free(decoder);
}

struct read_filter *decoder_filter(struct decoder *decoder)
{
    return &decoder->filter;
}

bool decoder_found_bad_parity(const struct decoder *decoder)
{
    return decoder->found_bad_parity;
}

int decoder_offer(struct decoder *decoder, uint32_t shard, const uint8_t *payload, size_t length)
{
    const struct group *group = &decoder->group;
    uint8_t padded[SHARD_BYTES] = {0}, page[SHARD_BYTES];
    const uint8_t *bytes = padded;

    if (decoder->all_zeros || decoder->known[shard] ||
        decoder->known_count >= group_parity_shards(group) + SPARE_SHARDS)
        return 0;
    memcpy(padded, payload, length);
    /* The nonce is used again, so the page leaves this function only if it is the same page. */
    if (group->has_nonces && decoder->file->keys.secret &&
        checks_judge(&decoder->checks, shard, padded) != SHARD_GOOD) {
        struct page_plaintext plaintext = {group_shard_range(group, shard).start / SHARD_BYTES,
                                           checks_nonce(&decoder->checks, shard), padded, length};
        int error = pages_seal(&decoder->file->keys, &plaintext, page);

        if (error)
            return error;
        bytes = page;
    }
    return checks_judge(&decoder->checks, shard, bytes) == SHARD_GOOD
               ? remember(decoder, shard, bytes, false)
               : 0;
}

void decoder_retry(struct decoder *decoder)
{
    memset(decoder->tried, 0, sizeof(decoder->tried));
}

const uint8_t *decoder_replacement(const struct decoder *decoder, uint32_t shard)
{
    const struct known_shard *known = decoder->known[shard];

    return known && known->bad_on_disk ? known->bytes : NULL;
}
