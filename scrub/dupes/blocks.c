#include "scrub/dupes/blocks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "batch/sorter.h"
#include "scrub/interrupt.h"

/* The default is a quarter of the memory, up to this. */
#define DEFAULT_MAX_BYTES ((uint64_t)4 << 30)

/*
 * A pair is a csum and a position. Positions count units of the smallest block size through all
 * the files, as if those lay end to end.
 */
struct block_search {
    struct dupe_files *files;
    struct reflinker *reflinker;
    struct sharing {
        const struct dupe_file *file;
        uint64_t position, shared_bytes;
        unsigned block_shift;
    } * of; /* one for each file */

    pthread_mutex_t lock; /* for all below, and the block sizes, while the files are read */
    struct sorter sorter;
    uint64_t lowest, highest; /* of the csums in this round */
    bool is_counted;          /* the first pair stands for a group that has been counted */
    int error;
};

struct located_block {
    struct sharing *sharing;
    uint64_t offset, length;
};

static struct located_block locate(const struct block_search *search, uint64_t position)
{
    size_t low = 0, high = search->files->count;

    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;

        *(search->of[middle].position <= position ? &low : &high) = middle;
    }

    struct sharing *sharing = &search->of[low];
    uint64_t offset = (position - sharing->position) << BLOCK_MIN_SHIFT;
    return (struct located_block){
        sharing, offset,
        min_u64((uint64_t)1 << sharing->block_shift, sharing->file->size - offset)};
}

/* The first in the order of the files is the original. Returns its position. */
static uint64_t count_group(struct block_search *search, size_t first, size_t end)
{
    struct dupes_totals *totals = &search->files->ctx->dupes;
    const uint64_t *positions = search->sorter.pairs.values;
    bool goes_on = first == 0 && search->is_counted;
    uint64_t original = UINT64_MAX, length = 0;

    for (size_t i = first; i < end; i++) {
        struct located_block block = locate(search, positions[i]);

        block.sharing->shared_bytes += i == first && goes_on ? 0 : block.length;
        original = min_u64(original, positions[i]);
        length = block.length;
    }
    totals->groups += !goes_on;
    totals->duplicates += end - first - 1;
    totals->duplicate_bytes += (end - first - 1) * length;
    return goes_on ? positions[0] : original;
}

/* Counts the sorted pairs, and replaces them with those of each copy's position and its original's.
 */
static void count_groups(struct block_search *search)
{
    struct pairs *pairs = &search->sorter.pairs;
    size_t copies = 0;

    for (size_t first = 0, end; first < pairs->count; first = end) {
        for (end = first + 1; end < pairs->count && pairs->keys[end] == pairs->keys[first];)
            end++;
        if (end - first == 1)
            continue;

        uint64_t original = count_group(search, first, end);
        for (size_t i = first; i < end; i++)
            if (pairs->values[i] != original) {
                pairs->keys[copies] = pairs->values[i];
                pairs->values[copies++] = original;
            }
    }
    pairs->count = copies;
}

/* Neighbouring copies of neighbouring originals are one extent. */
static int reflink_copies(struct block_search *search)
{
    const struct pairs *pairs = &search->sorter.pairs;
    int error = sorter_sort(&search->sorter);

    for (size_t i = 0; !error && i < pairs->count && !interrupt_signal();) {
        struct located_block copy = locate(search, pairs->keys[i]),
                             original = locate(search, pairs->values[i]);

        for (i++; i < pairs->count; i++) {
            struct located_block next = locate(search, pairs->keys[i]),
                                 its = locate(search, pairs->values[i]);

            if (next.sharing != copy.sharing || its.sharing != original.sharing ||
                next.offset != copy.offset + copy.length ||
                its.offset != original.offset + copy.length)
                break;
            copy.length += next.length;
        }
        reflink_range(search->reflinker,
                      (struct file_place){original.sharing->file, original.offset},
                      (struct file_place){copy.sharing->file, copy.offset}, copy.length);
    }
    return error;
}

/*
 * Leaves the higher half of the csums to a later round. If one csum is more than half, the round is
 * for that alone, and then its blocks can be counted as they come.
 */
static int make_room(struct block_search *search)
{
    struct pairs *pairs = &search->sorter.pairs;
    int error = sorter_sort(&search->sorter);

    if (error)
        return error;

    uint64_t middle = pairs->keys[pairs->count / 2];
    if (search->lowest == search->highest) {
        if (search->reflinker && !search->is_counted)
            log_warning("one block has too many copies for the memory, so most of them are not "
                        "shared; raise --memory");
        count_groups(search);
        *pairs->keys = middle;
        pairs->count = 1;
        search->is_counted = true;
        return 0;
    }
    search->highest = middle > search->lowest ? middle - 1 : middle;
    while (pairs->count && pairs->keys[pairs->count - 1] > search->highest)
        pairs->count--;
    return 0;
}

static bool is_in_round(const struct block_search *search, uint64_t csum)
{
    return csum >= search->lowest && csum <= search->highest;
}

static void add_csums(struct block_search *search, struct sharing *sharing,
                      const struct block_csums *csums)
{
    struct pairs *pairs = &search->sorter.pairs;

    pthread_mutex_lock(&search->lock);
    sharing->block_shift = csums->block_shift;
    for (unsigned i = 0; i < csums->count; i++) {
        uint64_t offset = (csums->first + i) << csums->block_shift;

        while (is_in_round(search, csums->at[i]) && pairs->count == search->sorter.capacity &&
               !search->error)
            search->error = make_room(search);
        if (search->error || !is_in_round(search, csums->at[i]) || offset >= sharing->file->size)
            continue;
        pairs->keys[pairs->count] = csums->at[i];
        pairs->values[pairs->count++] = sharing->position + (offset >> BLOCK_MIN_SHIFT);
    }
    pthread_mutex_unlock(&search->lock);
}

static int add_file(void *context, struct dupe_file **known, struct scrub_file *file,
                    struct result_slot *slot)
{
    struct block_search *search = context;
    struct block_csums csums;

    for (uint64_t from = 0;; from = csums.first + csums.count) {
        int error = interrupt_signal() ? -EINTR : scrub_file_csums(file, from, &csums);

        if (error || !csums.count)
            return error;
        slot->bytes_read += csums.bytes_read;
        add_csums(search, &search->of[known - search->files->at], &csums);
        if ((csums.first + csums.count) << csums.block_shift >= (*known)->size)
            return 0;
    }
}

/* A csum of 0 is that of zeros, which no round takes. */
static int run_rounds(struct block_search *search)
{
    for (search->highest = 0; search->highest != UINT64_MAX;) {
        search->lowest = search->highest + 1;
        search->highest = UINT64_MAX;
        search->sorter.pairs.count = 0;
        search->is_counted = false;
        dupe_files_revisit(search->files, false, add_file, search);

        int error = search->error ? search->error : sorter_sort(&search->sorter);
        if (error || scrub_is_stopped(search->files->ctx))
            return error;
        count_groups(search);
        if (search->reflinker && (error = reflink_copies(search)))
            return error;
    }
    return 0;
}

static int by_shared_bytes(const void *left, const void *right)
{
    const struct sharing *a = left, *b = right;
    int order = compare_u64(b->shared_bytes, a->shared_bytes);

    return order ? order : compare_u64(a->position, b->position);
}

static void report_sharing(struct block_search *search)
{
    const struct plan *plan = search->files->ctx->plan;
    size_t count = search->files->count;

    qsort(search->of, count, sizeof(*search->of), by_shared_bytes);
    for (const struct sharing *of = search->of; of < search->of + count && of->shared_bytes; of++)
        plan->dupes.report_sharing(plan->context, of->file->path, of->file->size, of->shared_bytes);
}

/* Returns how many positions there are, or 0 if they are too many to count. */
static uint64_t place_files(struct block_search *search)
{
    uint64_t position = 0;

    dupe_files_sort(search->files->at, search->files->count, NULL, NULL);
    for (size_t i = 0; i < search->files->count; i++) {
        const struct dupe_file *file = search->files->at[i];

        search->of[i] = (struct sharing){.file = file, .position = position};
        if (__builtin_add_overflow(position, div_round_up(file->size, 1U << BLOCK_MIN_SHIFT),
                                   &position))
            return 0;
    }
    return position;
}

static uint64_t memory_bytes(const struct plan *plan)
{
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    return plan->dupes.memory_bytes ? plan->dupes.memory_bytes
                                    : min_u64(installed / 4, DEFAULT_MAX_BYTES);
}

int blocks_report(struct dupe_files *files, struct reflinker *reflinker)
{
    const struct plan *plan = files->ctx->plan;
    struct block_search search = {files, reflinker, .lock = PTHREAD_MUTEX_INITIALIZER};

    if (!files->count)
        return 0;
    if (!(search.of = calloc(files->count, sizeof(*search.of))))
        return -ENOMEM;

    uint64_t positions = place_files(&search);
    int error = !positions ? -EOVERFLOW
                           : sorter_init(&search.sorter,
                                         min_u64(memory_bytes(plan) / SORTER_PAIR_BYTES, positions),
                                         plan->backend, plan->threads);
    if (!error && !(error = run_rounds(&search)) && !scrub_is_stopped(files->ctx))
        report_sharing(&search);
    files->ctx->dupes.gpu_sorted = search.sorter.gpu_pairs;
    sorter_destroy(&search.sorter);
    free(search.of);
    return error;
}
