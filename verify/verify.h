/*
 * One reading of one file. It goes through the file in chunks, which are hashed in batches, and
 * notes the blocks that differ from the table. It knows nothing of who else uses the file, and
 * draws no conclusion: a mismatch may be damage, a write that came between, or a faulty device.
 */
#ifndef SUMFS_VERIFY_VERIFY_H
#define SUMFS_VERIFY_VERIFY_H

#include "base/queue.h"
#include "base/wait_group.h"
#include "batch/extra_jobs.h"
#include "store/content.h"
#include "store/table.h"

enum verify_comparison {
    COMPARE_NOTHING,
    COMPARE_CSUMS,
    COMPARE_DIGESTS, /* strong ones where a block has them, and otherwise its csum */
};

struct verify_plan {
    struct batcher *batcher;
    uint64_t size;
    unsigned block_shift;
    bool on_cpu; /* nothing goes to the GPU */
    bool sparse; /* holes are worth looking for */
    enum verify_comparison comparison;
    unsigned block_algs; /* to be computed for each block, and stored in draft or the table */
    unsigned whole_algs; /* to be computed over the whole file */
    bool in_order;       /* one thread at a time reads, even without serial algorithms */
    struct table *draft; /* if not NULL, gets every block's entry */
    bool draft_optional; /* a failure to write it does not end the reading */
};

/* The whole-file digests that are folded from the blocks' values. One block is hashed as it is. */
static inline unsigned verify_folded_algs(const struct verify_plan *plan)
{
    return plan->size > (uint64_t)1 << plan->block_shift ? plan->whole_algs & DIGEST_COMBINING : 0;
}

/* The others, which keep chunks in order. */
static inline unsigned verify_serial_algs(const struct verify_plan *plan)
{
    return plan->whole_algs & ~verify_folded_algs(plan);
}

/* Whether it computes values that are folded, now or once they are in the table. */
static inline bool verify_feeds_fold(const struct verify_plan *plan)
{
    return verify_folded_algs(plan) || (plan->block_algs & DIGEST_COMBINING);
}

/* The file as it is at one step. The caller keeps it from changing until the step returns. */
struct verify_source {
    /* Without an engine, whose reservation would wait for the batch that a chunk holds back. */
    const struct content *content;
    const struct record *record; /* tells which blocks are unknown */
    uint64_t end;                /* where reading stops, which need not be the planned size */
    struct table *table;         /* may be NULL, and must last until table_users is empty */
    struct wait_group *table_users;
    uint64_t pause;           /* a block's start that no chunk reaches past, or UINT64_MAX */
    struct extra_jobs *extra; /* if not NULL, every chunk takes these to the GPU */
};

struct verify_result {
    int error;
    bool draft_failed;
    bool used_gpu;         /* for the whole-file digests, which it computes twice */
    bool device_disagreed; /* with itself, so they are worthless */
    uint64_t bytes_read;
    uint64_t file_csum; /* of the blocks read, unless they were compared by strong digests */
    struct digests whole;
    struct ranges mismatches; /* with any, the two above are worthless */
    struct ranges unverified; /* blocks under intents that differ from their entries */
};

enum verify_progress {
    VERIFY_MORE,
    VERIFY_WAITING, /* for the hash state that the last chunk will bring back */
    VERIFY_ISSUED,  /* there is nothing left to read before the pause */
};

struct verify;

/* Returns NULL when out of memory. */
struct verify *verify_new(const struct verify_plan *plan);

/*
 * Reads and submits the next chunk, and adds the bytes that it moved on by to *advance. Several
 * threads may call it at once, unless the plan has serial algorithms or in_order. many_files says
 * that enough other whole-file digests are under way for the GPU to beat the CPU.
 */
enum verify_progress verify_step(struct verify *verify, const struct verify_source *source,
                                 bool many_files, uint64_t *advance);

/* Where the reading goes on, which is UINT64_MAX once it has ended. */
uint64_t verify_offset(struct verify *verify);

/* Leaves out all before this offset, and adds the bytes that it moved on by to *advance. */
void verify_skip(struct verify *verify, uint64_t offset, uint64_t *advance);

/* Returns false if a chunk is outstanding. Otherwise it gives what has been found so far. */
bool verify_peek(struct verify *verify, struct verify_result *result);

/* Ends the reading, unless an earlier error has. */
void verify_fail(struct verify *verify, int error);

/* Returns false if no chunk is outstanding. Otherwise link is pushed on queue, once none is. */
bool verify_park(struct verify *verify, struct queue *queue, struct list *link);

/* Sleeps until no chunk is outstanding. */
void verify_wait(struct verify *verify);

/* Once no chunk is outstanding. Frees verify. */
void verify_end(struct verify *verify, struct verify_result *result);

#endif
