#include "scrub/dupes/groups.h"

#include <stdlib.h>
#include <string.h>

/* For files that have none. It is the fastest that is stronger than a CRC. */
#define FALLBACK_ALG DIGEST_BLAKE3

/* Neighbours in files->at. */
struct file_run {
    struct dupe_file **at;
    size_t count;
};

struct dupe_groups {
    struct file_run *at; /* with room for half of the files */
    size_t count;
};

typedef void run_visitor(struct file_run run, struct dupe_groups *groups);

static int by_size(const struct dupe_file *left, const struct dupe_file *right, const void *unused)
{
    (void)unused;
    return left->left_out != right->left_out ? left->left_out - right->left_out
                                             : compare_u64(left->size, right->size);
}

static int by_csum(const struct dupe_file *left, const struct dupe_file *right, const void *unused)
{
    (void)unused;
    return left->block_shift != right->block_shift ? left->block_shift - right->block_shift
                                                   : compare_u64(left->file_csum, right->file_csum);
}

static int by_digest(const struct dupe_file *left, const struct dupe_file *right,
                     const void *context)
{
    enum digest_alg alg = *(const enum digest_alg *)context;

    return memcmp(dupe_file_digest(left, alg), dupe_file_digest(right, alg), DUPE_DIGEST_BYTES);
}

/* Sorts the run, and visits each part of it where two or more files are equal in that order. */
static void split(struct file_run run, dupe_order *order, const void *context, run_visitor *visit,
                  struct dupe_groups *groups)
{
    dupe_files_sort(run.at, run.count, order, context);
    for (size_t first = 0, end; first < run.count; first = end) {
        for (end = first + 1; end < run.count && !order(run.at[first], run.at[end], context);)
            end++;
        if (end - first > 1 && !run.at[first]->left_out)
            visit((struct file_run){run.at + first, end - first}, groups);
    }
}

/* File csums can be compared only at one block size. */
static bool has_one_block_size(struct file_run run)
{
    for (size_t i = 0; i < run.count; i++)
        if (!run.at[i]->block_shift || run.at[i]->block_shift != run.at[0]->block_shift)
            return false;
    return true;
}

/* Without equal file csums beside them, a CRC is too short, and MD5 and SHA-1 have collisions. */
static unsigned usable_algs(struct file_run run)
{
    unsigned weak = DIGEST_CRCS | DIGEST_BIT(DIGEST_MD5) | DIGEST_BIT(DIGEST_SHA1);

    return has_one_block_size(run) ? DIGEST_STRONG : DIGEST_STRONG & ~weak;
}

static enum digest_alg commonest_alg(struct file_run run, unsigned usable)
{
    enum digest_alg best = FALLBACK_ALG;
    size_t most = 0;

    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++) {
        size_t count = 0;

        for (size_t i = 0; i < run.count; i++)
            count += (run.at[i]->algs & usable & DIGEST_BIT(alg)) != 0;
        if (count > most) {
            most = count;
            best = alg;
        }
    }
    return best;
}

/* The first round gives each file a file csum, and with it the digest that it will likely need. */
static void want_csums(struct file_run run, struct dupe_groups *unused)
{
    unsigned algs = DIGEST_BIT(commonest_alg(run, DIGEST_STRONG));

    (void)unused;
    for (size_t i = 0; i < run.count; i++)
        run.at[i]->wanted_algs = run.at[i]->block_shift ? 0 : (uint16_t)algs;
}

static void want_one_digest(struct file_run run, struct dupe_groups *unused)
{
    unsigned algs = DIGEST_BIT(commonest_alg(run, usable_algs(run)));

    (void)unused;
    for (size_t i = 0; i < run.count; i++)
        run.at[i]->wanted_algs = (uint16_t)(algs & ~run.at[i]->algs);
}

static void split_by_csum(struct file_run run, run_visitor *visit, struct dupe_groups *groups)
{
    if (has_one_block_size(run))
        split(run, by_csum, NULL, visit, groups);
    else
        visit(run, groups);
}

static void want_digests(struct file_run run, struct dupe_groups *groups)
{
    split_by_csum(run, want_one_digest, groups);
}

static void add_group(struct file_run run, struct dupe_groups *groups)
{
    groups->at[groups->count++] = run;
}

static void group_by_digest(struct file_run run, struct dupe_groups *groups)
{
    enum digest_alg alg = commonest_alg(run, usable_algs(run));
    size_t kept = 0;

    /* One that was edited between the rounds may have come to lack it. */
    for (size_t i = 0; i < run.count; i++)
        if (run.at[i]->algs & DIGEST_BIT(alg)) {
            struct dupe_file *file = run.at[i];

            run.at[i] = run.at[kept];
            run.at[kept++] = file;
        }
    split((struct file_run){run.at, kept}, by_digest, &alg, add_group, groups);
}

static void find_groups(struct file_run run, struct dupe_groups *groups)
{
    split_by_csum(run, group_by_digest, groups);
}

static uint64_t wasted_bytes(const struct file_run *group)
{
    return group->at[0]->size * (group->count - 1);
}

static int by_waste(const void *left, const void *right)
{
    const struct file_run *a = left, *b = right;
    int order = compare_u64(wasted_bytes(b), wasted_bytes(a));

    return order ? order : strcmp(a->at[0]->path, b->at[0]->path);
}

static int report_group(struct scrub_ctx *ctx, const struct file_run *group)
{
    const char **paths = calloc(group->count, sizeof(void *));

    if (!paths)
        return -ENOMEM;
    for (size_t i = 0; i < group->count; i++)
        paths[i] = group->at[i]->path;
    ctx->plan->dupes.report_group(ctx->plan->context, paths, group->count, group->at[0]->size);
    free((void *)paths);
    ctx->dupes.groups++;
    ctx->dupes.duplicates += group->count - 1;
    ctx->dupes.duplicate_bytes += wasted_bytes(group);
    return 0;
}

int groups_report(struct dupe_files *files, struct reflinker *reflinker)
{
    struct file_run all = {files->at, files->count};
    struct dupe_groups groups = {calloc(files->count / 2 + 1, sizeof(*groups.at)), 0};
    int error = 0;

    if (!groups.at)
        return -ENOMEM;
    split(all, by_size, NULL, want_csums, NULL);
    dupe_files_hash(files);
    split(all, by_size, NULL, want_digests, NULL);
    dupe_files_hash(files);
    split(all, by_size, NULL, find_groups, &groups);
    qsort(groups.at, groups.count, sizeof(*groups.at), by_waste);
    for (size_t i = 0; i < groups.count && !error && !scrub_is_stopped(files->ctx); i++) {
        error = report_group(files->ctx, &groups.at[i]);
        if (reflinker)
            reflink_files(reflinker, groups.at[i].at, groups.at[i].count);
    }
    free(groups.at);
    return error;
}
