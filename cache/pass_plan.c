/* What a pass must read and compute, given its goal and the file's state. */
#include "base/clock.h"
#include "cache/index.h"
#include "cache/load.h"
#include "cache/pass_steps.h"
#include "cache/rebuild.h"
#include "cache/recovery.h"
#include "cache/write_completion.h"
#include "store/filesystem.h"

/* The coarsest tick of the kernel's file timestamps. */
#define TICK_NS (10 * MILLISECOND_NS)

/* A user.ALG has no date, so it may only be older than an edit. */
#define DATED_CLAIMS (CLAIM_ALL & ~CLAIM_BIT(CLAIM_DIGEST_XATTR))

static const struct goal_rules goal_rules[PASS_GOALS] = {
    [PASS_VERIFY] = {COMPARE_DIGESTS, .verifies = true, .checks_disk = true, .heeds = CLAIM_ALL},
    [PASS_VERIFY_QUICK] = {COMPARE_CSUMS, .verifies = true, .checks_disk = true,
                           .heeds = CLAIM_ALL},
    [PASS_COMPARE] = {COMPARE_NOTHING, .ignores_record = true, .checks_disk = true},
    [PASS_LIST] = {COMPARE_CSUMS, .looks_up = true, .heeds = CLAIM_ALL},
    [PASS_QUERY] = {COMPARE_CSUMS, .looks_up = true, .stores = true, .heeds = CLAIM_ALL},
    [PASS_SCAN] = {COMPARE_CSUMS, .stores = true, .scans = true, .protects = true,
                   .heeds = CLAIM_ALL},
    [PASS_SCAN_CHANGED] = {COMPARE_CSUMS, .stores = true, .scans = true, .takes_in = true,
                           .protects = true, .heeds = DATED_CLAIMS},
    [PASS_ACCEPT] = {COMPARE_NOTHING, .ignores_record = true, .stores = true, .scans = true,
                     .takes_in = true, .checks_disk = true, .protects = true},
    [PASS_HEAL] = {COMPARE_DIGESTS, .verifies = true, .checks_disk = true, .heals = true,
                   .heeds = CLAIM_ALL},
    [PASS_PROTECT] = {COMPARE_CSUMS, .protects = true},
    [PASS_PEEK] = {COMPARE_CSUMS, .looks_up = true, .peeks = true, .heeds = CLAIM_ALL},
};

const struct goal_rules *pass_rules_of(enum pass_goal goal)
{
    return (unsigned)goal < PASS_GOALS ? &goal_rules[goal] : NULL;
}

/* An outside write in the same tick as the last would keep the mtime, and pass for damage. */
static void outlast_tick(struct timespec mtime)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (now.tv_sec == mtime.tv_sec && now.tv_nsec <= mtime.tv_nsec &&
        (uint64_t)(mtime.tv_nsec - now.tv_nsec) < TICK_NS)
        clock_sleep(TICK_NS);
}

/* These return as pass_make_plan does, or -EAGAIN if the file's state has turned out another. */

static int plan_draft(struct pass *pass)
{
    const struct stat *seen = &pass->file->state->seen;
    struct table_params params = table_params_of(pass->file, seen);

    if (pass->rules->scans && filesystem_locks_attributes(pass->file->content.inode.fd))
        return -EPERM;
    params.algs |= pass->plan.block_algs;
    if (pass->plan.comparison != COMPARE_NOTHING)
        params.algs |= table_algs(pass->file->state->table);
    outlast_tick(seen->st_mtim);
    pass->plan.draft = table_new(&params, false);
    pass->plan.draft_optional = !pass->rules->scans;
    return pass->plan.draft ? 1 : -ENOMEM;
}

static void plan_part(struct pass *pass)
{
    const struct range *asked = &pass->request.part;
    uint64_t block = (uint64_t)1 << pass->plan.block_shift, size = pass->plan.size;

    if (!pass->rules->verifies || asked->start >= asked->end || pass->plan.whole_algs ||
        pass->on_cpu)
        return;
    pass->part.start = round_down(min_u64(asked->start, size), block);
    if (asked->end < size && round_up(asked->end, block) < size)
        pass->part.end = round_up(asked->end, block);
    pass->result.bytes_left = size - min_u64(pass->part.end, size);
}

static int plan_protected(struct pass *pass, unsigned wanted)
{
    struct file *file = pass->file;
    const struct file_state *state = file->state;
    const struct goal_rules *rules = pass->rules;
    struct verify_plan *plan = &pass->plan;

    completion_collect_streams(file);
    pass->result.algs = state->record.whole_algs;
    pass->result.digests = state->record.whole;
    plan->whole_algs =
        pass->on_cpu ? wanted | state->record.whole_algs : wanted & ~state->record.whole_algs;
    if (rules->looks_up && !plan->whole_algs)
        return 0;

    completion_finish_all(file);
    plan_part(pass);
    if (!pass->part.start)
        state_doubt_table(file->machine);

    int error = rebuild_check_table(file);
    if (error == -EBADMSG || error == -EIO) {
        pass->result.status = error == -EIO ? STATUS_UNREADABLE : STATUS_CORRUPT;
        pass->result.bytes_left = 0;
        return 0;
    }
    if (!error && !state_is_protected(state))
        return -EAGAIN;
    if (!error && rules->scans && !table_is_own(state->table)) {
        error = table_own(state->table);
        index_set_dirty(file);
    }
    if (error)
        return error;
    /* Whole-file digests are judged with the file csum, and a second opinion by the csums. */
    plan->comparison =
        pass->on_cpu || pass_is_partial(pass) || (plan->whole_algs && !state_is_complete(state))
            ? COMPARE_CSUMS
            : rules->comparison;
    /* Where every block has a digest, the blocks vouch for the whole, and are read in parallel. */
    if (plan->comparison == COMPARE_DIGESTS)
        plan->whole_algs |= state->record.whole_algs & state->missing_algs;
    if (pass_stores(pass) && !state_is_complete(state))
        return plan_draft(pass);

    /* Under auto, block digests alone are not worth a reading. */
    bool lacks_block_digests =
        batcher_policy(plan->batcher) != BACKEND_AUTO && (plan->block_algs & state->missing_algs);
    if (!rules->verifies && !plan->whole_algs && !lacks_block_digests)
        return 0;
    rebuild_widen_table(file, plan->block_algs);
    return 1;
}

static int plan_unprotected(struct pass *pass, unsigned wanted)
{
    const struct cache *cache = pass->file->cache;
    const struct file_state *state = pass->file->state;
    const struct goal_rules *rules = pass->rules;
    /* A record is what gets a file past a strict mount, so there it takes a scan. */
    bool records_new = pass_stores(pass) && (rules->scans || !cache->options.strict);

    pass->plan.whole_algs = wanted;
    if (rules->takes_in || (records_new && state->is == STATE_NEW))
        return plan_draft(pass);
    pass->plan.block_algs = 0;
    /* Cipher pages have tags to check, even without a record. */
    if (rules->ignores_record || state->is == STATE_TOUCHED ||
        (rules->verifies && cache_is_encrypted(cache)))
        return 1;
    if (claims_algs(&pass->claims) || pass->request.expected_algs)
        return 1;
    if (rules->verifies || rules->scans)
        return 0;
    if (pass->request.needs_csum)
        return 1;
    pass->result.algs = state->present_algs;
    pass->result.digests = state->present;
    pass->plan.whole_algs &= ~state->present_algs;
    return pass->plan.whole_algs != 0;
}

static bool witness_holds(const struct witness *witness, const struct file_state *state)
{
    bool same_size = witness->size == state->size;
    bool same_mtime = record_mtime_matches(witness->mtime, state->seen.st_mtim);

    return witness->awaits_repair ? same_size || same_mtime : same_size && same_mtime;
}

static int gather_claims(struct pass *pass)
{
    const struct goal_rules *rules = pass->rules;
    const struct file_state *state = pass->file->state;
    const struct witness *witness = &pass->request.witness;
    unsigned sources = goal_gathers_claims(rules) ? CLAIM_ALL : 0;

    /* A record outranks a tag, and only a scan goes to the trouble of comparing the two. */
    if (state->is != STATE_NEW && !rules->scans)
        sources &= ~CLAIM_BIT(CLAIM_SHATAG);

    int error = evidence_gather(pass->file, sources & ~CLAIM_BIT(CLAIM_CATALOG), &pass->claims);
    if (sources && state->is == STATE_NEW && witness_holds(witness, state))
        pass->claims.of[CLAIM_CATALOG] = witness->claim;
    return error;
}

static int try_plan(struct pass *pass)
{
    struct file *file = pass->file;
    const struct cache *cache = file->cache;
    const struct file_state *state = file->state;
    const struct goal_rules *rules = pass->rules;
    unsigned wanted = (rules->verifies ? 0 : pass->request.algs) | pass->request.expected_algs;
    int error = load_refresh(file);

    if (!error && rules->ignores_record && rules->stores)
        error = load_find_keys(file, &state->seen);
    /* A pass adds up every block, which says nothing of a record that knows only some. */
    if (!error && !rules->ignores_record && state->record.partial)
        error = recovery_compare_touched(file, NULL);
    if (error || (error = gather_claims(pass)))
        return error;

    pass->generation = state->generation;
    pass->plan = (struct verify_plan){
        .batcher = cache->batcher,
        .size = rules->ignores_record ? content_size(&file->content, &state->seen) : state->size,
        .block_shift = state->record.block_shift,
        .on_cpu = pass->on_cpu,
        .sparse = (uint64_t)state->seen.st_blocks * 512 <
                  max_u64((uint64_t)state->seen.st_size, state->size),
    };
    pass->result = (struct pass_result){.size = pass->plan.size,
                                        .key = file->content.inode.key,
                                        .number = file->number,
                                        .mtime = state->seen.st_mtim};
    pass->part = EVERYTHING;
    /* What a whole-file digest is folded from is kept whenever that is. */
    if (rules->scans)
        pass->plan.block_algs =
            pass->request.algs &
            (batcher_policy(cache->batcher) == BACKEND_XXHASH ? DIGEST_COMBINING : DIGEST_STRONG);
    else if (pass_stores(pass))
        pass->plan.block_algs = cache->options.algs & DIGEST_COMBINING;
    wanted |= evidence_needs(file, &pass->claims);
    /* One reading serves all the algorithms that the mount lists. */
    if (rules->looks_up && rules->stores && (wanted & ~state->record.whole_algs))
        wanted |= cache->options.algs;
    return state_is_protected(state) && !rules->ignores_record ? plan_protected(pass, wanted)
                                                               : plan_unprotected(pass, wanted);
}

int pass_make_plan(struct pass *pass)
{
    const struct file_state *state = pass->file->state;
    struct batcher *batcher = pass->file->cache->batcher;
    const struct verify_plan *plan = &pass->plan;
    int result;

    /* Verifying is sure to read, so the GPU can start while the table is being checked. */
    if (pass->rules->comparison == COMPARE_DIGESTS && state_is_protected(state))
        batcher_expect(batcher, (uint64_t)state->seen.st_blocks * 512, state->record.whole_algs);
    while ((result = try_plan(pass)) == -EAGAIN)
        continue;
    if (result == 1 && pass->rules->peeks)
        result = 0;
    if (result == 1 && !pass->on_cpu && plan->comparison != COMPARE_DIGESTS &&
        (plan->block_algs || (plan->whole_algs & DIGEST_STRONG)))
        batcher_expect(batcher, plan->size, plan->block_algs | plan->whole_algs);
    if (result == 0)
        pass->plan.whole_algs = 0;
    return result;
}
