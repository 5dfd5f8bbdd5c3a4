/* The steps of a pass, and what they share. */
#ifndef SUMFS_CACHE_PASS_STEPS_H
#define SUMFS_CACHE_PASS_STEPS_H

#include "cache/evidence.h"
#include "cache/parity_survey.h"
#include "cache/pass.h"
#include "store/direct.h"

/* What a goal asks of the steps. */
struct goal_rules {
    enum verify_comparison comparison; /* for a protected file */
    bool verifies; /* reads a protected file even if nothing needs computing, beside writers */
    bool looks_up; /* is content with stored digests, and else holds writers back */
    bool ignores_record; /* reads the content as it is */
    bool stores;         /* keeps what it computes, and gives a NEW file a record */
    bool scans;          /* must be able to store, and computes block digests too */
    bool takes_in;       /* gives a CHANGED file a record too */
    bool checks_disk;    /* reads past the page cache, as does any pass with expected digests */
    bool protects;       /* builds parity */
    bool heals;
    bool peeks;     /* never reads */
    unsigned heeds; /* the claims that can make it corrupt; one that stores removes the others */
};

struct pass {
    struct file *file;
    struct pass_request request;
    const struct goal_rules *rules;
    const struct cancel *cancel;

    /* A second reading, which the CPU does alone, because the first left a doubt. */
    bool on_cpu;
    struct ranges disputed; /* blocks that match their csums, but not their strong digests */

    struct claims claims;
    unsigned contradicted;       /* their sources, whether the goal heeds them or not */
    struct direct_reader direct; /* its fd is negative if the pass reads through the page cache */
    uint64_t generation;         /* the file's, when the pass was planned */
    struct verify_plan plan;
    struct range part; /* of the file that it reads, in whole blocks; mostly EVERYTHING */
    uint64_t began_ns;
    uint64_t fold_bytes_read;
    atomic_uint_fast64_t paced_bytes;
    struct verify *verify;       /* NULL if the answer was at hand */
    struct parity_build *parity; /* NULL if it builds none */
    bool written_meanwhile;
    bool mtime_is_stale; /* in the stored record */
    bool parity_judged;  /* the build has told whether the parity is current */
    struct pass_result result;
};

const struct goal_rules *pass_rules_of(enum pass_goal goal);

static inline bool goal_gathers_claims(const struct goal_rules *rules)
{
    return rules->heeds || rules->stores;
}

static inline bool pass_stores(const struct pass *pass)
{
    return pass->rules->stores && cache_is_writable(pass->file->cache);
}

static inline bool pass_is_partial(const struct pass *pass)
{
    return pass->part.start || pass->part.end < pass->plan.size;
}

static inline const struct direct_reader *pass_direct(const struct pass *pass)
{
    return pass->direct.fd < 0 ? NULL : &pass->direct;
}

static inline enum survey_depth pass_survey_depth(const struct pass *pass)
{
    if (pass->request.trusts_headers)
        return SURVEY_HEADERS;
    return pass->request.cached ? SURVEY_SHARDS : SURVEY_DISK;
}

static inline void pass_add_damage(struct pass *pass, struct range range, enum status status)
{
    ranges_add_widening(&pass->result.damage, range);
    if (pass->result.status != STATUS_CORRUPT)
        pass->result.status = status;
}

/* Ends a log line about a stored digest. */
static inline const char *pass_correction_text(bool corrected)
{
    return corrected
               ? "was wrong, and is corrected"
               : "is wrong; `sumfs verify` corrects it in a writable mount, and `sumfs accept` "
                 "anywhere";
}

/* Whether it can go on, block by block, when the file is written meanwhile. */
static inline bool pass_follows_writes(const struct pass *pass)
{
    return pass->rules->verifies && pass->plan.comparison != COMPARE_NOTHING &&
           state_is_protected(pass->file->state);
}

/* Exclusive. Sets plan and what is known of result. Returns 1 if there is reading to do, or 0. */
int pass_make_plan(struct pass *pass);

/* No lock. The first says whether the planned reading may begin. The second follows each step. */
int pass_check_bounds(const struct pass *pass);
int pass_keep_pace(struct pass *pass, uint64_t advance);

/* No lock. Follows pass_make_plan, and returns the same. It may set parity, and add to the plan. */
int pass_parity_plan(struct pass *pass, bool reads);

/* How the next step of the reading serves the parity. */
struct parity_step {
    bool many_files;
    uint64_t pause;
    struct read_filter *filter;
    struct extra_jobs *jobs;
};

/* No lock. Ends one group and begins the next, as is due. False means: wait for the chunks first.
 */
bool pass_parity_advance(struct pass *pass, struct parity_step *step, uint64_t *advance);

/* Exclusive. Ends the build. Takes and returns what pass_conclude does. */
int pass_parity_conclude(struct pass *pass, int concluded);

/* No lock. These complete result: for a file that is ok, and for one that is damaged. */
int pass_judge_parity(struct pass *pass);
int pass_try_healing(struct pass *pass);

/* No lock. The CPU reads each block that did not match again, and notes it as damaged or disputed.
 */
int pass_recheck(struct pass *pass, const struct ranges *mismatches);

#define PASS_IN_DOUBT 1

/*
 * Exclusive. Completes result, and tells the file what was found. Unless the pass is on_cpu, it may
 * return PASS_IN_DOUBT instead.
 */
int pass_conclude(struct pass *pass, const struct verify_result *found);

/* No lock. For a file that has turned out sound: gives the disputed blocks their true digests. */
int pass_correct_blocks(struct pass *pass);

#endif
