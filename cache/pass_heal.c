/* What parity can do for a file that a pass has read: whether it is there, and whether it heals. */
#include "cache/heal.h"
#include "cache/load.h"
#include "cache/parity_survey.h"
#include "cache/pass_steps.h"
#include "cache/rewrite.h"
#include "cache/writeback.h"

int pass_judge_parity(struct pass *pass)
{
    unsigned percent = pass->file->cache->parity_percent;
    struct ranges stale = {0};

    if (!percent || pass->parity_judged || !(pass->rules->verifies || pass->rules->protects))
        return 0;

    int error = survey_parity(pass->file, percent, pass_survey_depth(pass), pass->part,
                              pass->cancel, &stale);
    if (stale.count || pass->mtime_is_stale || pass->file->state->is == STATE_UNCLEAN)
        pass->result.status = STATUS_UNPROTECTED;
    return error;
}

struct healing {
    struct file *file;
    struct healer *healer;
    uint64_t generation;
};

/* Takes the file's lock, even if it gives -EBUSY. */
static int lock_if_unchanged(const struct healing *healing)
{
    pthread_rwlock_wrlock(&healing->file->lock);

    int error = load_refresh(healing->file);
    return error ? error : healing->file->state->generation == healing->generation ? 0 : -EBUSY;
}

/* Exclusive. Zeros past the end of a shortened file come back as a hole, with its size. */
static uint64_t skip_missing_zeros(const struct file *file, uint64_t offset)
{
    const struct file_state *state = file->state;

    if (content_stored_size(&file->content, offset) < (uint64_t)state->seen.st_size)
        return offset;
    return block_start(file, min_u64(table_next(state->table, block_at(file, offset)),
                                     blocks_of(file, EVERYTHING, state->size).end));
}

/* Returns -EBADMSG if a block is lost. A trial stops at the first. */
static int heal_damage(const struct pass *pass, const struct healing *healing, bool writes)
{
    const struct ranges *damage = &pass->result.damage;
    uint64_t block = (uint64_t)1 << pass->plan.block_shift;
    int lost = 0;

    for (unsigned i = 0; i < damage->count; i++)
        for (uint64_t at = round_down(damage->at[i].start, block);
             at < min_u64(damage->at[i].end, pass->plan.size); at += block) {
            if (is_cancelled(pass->cancel))
                return -EINTR;

            int error = lock_if_unchanged(healing);
            if (!error && (at = skip_missing_zeros(healing->file, at)) <
                              min_u64(damage->at[i].end, pass->plan.size))
                error = healer_heal(healing->healer, at / block);
            pthread_rwlock_unlock(&healing->file->lock);
            if (error && (error != -EBADMSG || !writes))
                return error;
            lost = lost ? lost : error;
        }
    return lost;
}

/* Returns error, or else its own. */
static int finish_writing(struct pass *pass, const struct healing *healing, int error)
{
    struct file *file = pass->file;
    int own = lock_if_unchanged(healing);
    off_t stored_size = file->state->seen.st_size;

    /* This may cut bytes off, which only a repair that was asked for does. */
    if (!own && !error && pass->rules->heals)
        own = rewrite_size_and_mtime(file);
    pass->result.healed =
        healer_blocks_written(healing->healer) || file->state->seen.st_size != stored_size;
    pthread_rwlock_unlock(&file->lock);

    int unsynced = pass->result.healed ? writeback_sync(file) : 0;
    if (unsynced)
        return unsynced;
    return error ? error : own;
}

static enum healer_purpose purpose_of(const struct pass *pass)
{
    if (pass->rules->heals)
        return pass->request.unattended ? HEALER_READ : HEALER_REPAIR;
    /* Asking a mount for a digest is a read like any other. */
    return pass->rules->looks_up && pass_stores(pass) ? HEALER_READ : HEALER_TRIAL;
}

int pass_try_healing(struct pass *pass)
{
    struct file *file = pass->file;
    enum healer_purpose purpose = purpose_of(pass);
    struct healing healing = {.file = file};
    int error = -ENODATA;

    if (!status_is_damage(pass->result.status) || !pass->result.damage.count ||
        (purpose == HEALER_TRIAL && !pass->rules->verifies))
        return 0;
    pthread_rwlock_wrlock(&file->lock);
    healing.generation = file->state->generation;
    if (file->state->record.block_shift == pass->plan.block_shift &&
        file->state->size == pass->plan.size)
        error = healer_new(&healing.healer, file, purpose);
    pthread_rwlock_unlock(&file->lock);
    if (!error)
        error = heal_damage(pass, &healing, purpose != HEALER_TRIAL);
    /* Blocks that match their csums, and are called damaged all the same, are not for parity. */
    pass->result.repairable = !error && !pass->disputed.count;
    if (healing.healer && purpose != HEALER_TRIAL)
        error = finish_writing(pass, &healing, error);
    healer_free(healing.healer);

    /* The verdict on the content stands, and only a repair fails because healing has. */
    if (error == -ENODATA || error == -EBADMSG || (!pass->rules->heals && error != -EINTR))
        return 0;
    return error == -EAGAIN ? -EBUSY : error;
}
