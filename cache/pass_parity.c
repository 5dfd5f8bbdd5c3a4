/*
 * Building parity in a pass, from the same reading as the digests.
 *
 * A group is written only if every block of it has matched its entry, or has just given the entry.
 * A file whose record stays as it is has its stale groups rebuilt in place. Any other gets a draft:
 * a new parity file, so that the old one holds for as long as the old record does.
 */
#include <stdlib.h>

#include "base/io.h"
#include "base/log.h"
#include "cache/index.h"
#include "cache/parity_survey.h"
#include "cache/pass_steps.h"
#include "cache/stored_record.h"
#include "parity/encoder.h"

/* For less, a trip to the GPU takes longer than the CPU does, unless other files share it. */
#define GPU_MIN_BYTES MIB

struct parity_build {
    struct parity_layout layout;
    struct parity_link link;
    struct parity_file file; /* a draft is created with its first group */
    uid_t uid;
    bool is_draft;
    bool keeps_groups; /* those of the old parity file that are current */
    bool only_parity;  /* nothing else needs the reading */
    bool changed, incomplete, needs_cpu;
    struct ranges stale;

    struct group group;      /* the one being read */
    struct encoder *encoder; /* NULL if that is not to be built */
    uint64_t csum_before;
};

static void note_failure(struct pass *pass, int error)
{
    static atomic_flag said_full = ATOMIC_FLAG_INIT;
    bool full = error == -ENOSPC || error == -EDQUOT;

    if (!pass->parity->incomplete && !(full && atomic_flag_test_and_set(&said_full)))
        log_warning("%s: cannot store its parity: %s%s", io_path(pass->file->content.inode.fd).text,
                    strerror(-error), full ? "; other files may stay unprotected too" : "");
    pass->parity->incomplete = true;
}

static int create_draft(struct parity_build *build)
{
    return build->file.fd < 0 ? parity_file_create(&build->file, &build->link.id, build->uid) : 0;
}

/* Exclusive. Returns 1 if the pass is to build, 0, or an error. */
static int begin_build(struct pass *pass, bool reads)
{
    struct file *file = pass->file;
    const struct file_state *state = file->state;
    const struct parity_link *old = &state->record.parity;
    unsigned percent = file->cache->parity_percent;
    bool takes_content = reads && (pass->plan.draft || state->is == STATE_TOUCHED);

    if (!percent && old->percent && file->cache->parity_is_given) {
        stored_link_parity(file, &(struct parity_link){0});
        index_set_dirty(file);
    }
    if (!percent || pass->result.status != STATUS_OK || state->generation != pass->generation ||
        !(takes_content || state_is_complete(state)) || file->building_parity)
        return 0;

    struct parity_build *build = pass->parity = calloc(1, sizeof(*build));
    if (!build)
        return -ENOMEM;
    file->building_parity = true;
    build->layout = layout_of(file, percent, pass->plan.size);
    build->uid = state->seen.st_uid;
    build->only_parity = !reads;
    build->link = *old;
    build->link.percent = percent;
    build->is_draft = takes_content || old->percent != percent;

    /* A file of zeros needs no parity, and is not read for it. */
    struct group first;
    if (build->is_draft &&
        (takes_content || survey_next_group(file, &build->layout, 0, &first, &(uint64_t){0})))
        ranges_add(&build->stale, EVERYTHING);
    build->keeps_groups = !build->is_draft;

    int error = parity_file_init(&build->file, file->cache->volume, &file->content.keys);
    build->is_draft = build->is_draft || !stored_owns_parity(file, old) ||
                      parity_file_open(&build->file, &old->id, PARITY_WRITE) != 0;
    if (!error && build->is_draft)
        error = stored_new_parity_id(file, &build->link.id);
    while (!error && build->layout.encrypted && !build->link.stamp)
        error = keys_random(&build->link.stamp, sizeof(build->link.stamp));
    return error ? error : 1;
}

/* The parity that a file shares with the one that it was copied from becomes the draft's start. */
static void copy_borrowed(struct pass *pass, const struct object_id *id)
{
    struct parity_build *build = pass->parity;
    struct parity_file borrowed;
    int error = parity_file_init(&borrowed, build->file.volume, &build->file.keys);

    if (!error)
        error = parity_file_open(&borrowed, id, PARITY_READ);
    if (!error &&
        !parity_has_room(build->file.volume, build->layout.size / 100 * build->link.percent))
        error = -ENOSPC;
    if (!error && !(error = create_draft(build)))
        error = parity_copy(&build->file, &borrowed, &build->layout);
    parity_file_close(&borrowed);
    build->changed = true;
    if (error)
        ranges_add_widening(&build->stale, EVERYTHING);
}

int pass_parity_plan(struct pass *pass, bool reads)
{
    struct file *file = pass->file;

    if (!pass->rules->protects)
        return reads;
    pthread_rwlock_wrlock(&file->lock);
    struct parity_link old = file->state->record.parity;
    int result = begin_build(pass, reads);
    pthread_rwlock_unlock(&file->lock);
    if (result <= 0)
        return result ? result : reads;

    struct parity_build *build = pass->parity;
    if (build->keeps_groups) {
        if ((result = survey_parity(file, old.percent, pass_survey_depth(pass), pass->cancel,
                                    &build->stale)))
            return result;
        if (build->is_draft)
            copy_borrowed(pass, &old.id);
    }
    pass->plan.in_order = build->stale.count != 0;
    return reads || build->stale.count;
}

static bool is_unchanged(struct pass *pass)
{
    pthread_rwlock_rdlock(&pass->file->lock);
    bool unchanged = pass->file->state->generation == pass->generation;
    pthread_rwlock_unlock(&pass->file->lock);
    return unchanged;
}

static void write_group(struct pass *pass, uint64_t csum)
{
    struct parity_build *build = pass->parity;
    struct parity_header header = {.csum = csum, .stamp = build->link.stamp};
    int error = encoder_finish(build->encoder);

    if (error == ENCODER_GPU_WRONG)
        log_warning("%s: the GPU computed wrong parity, so the CPU computes it again",
                    io_path(pass->file->content.inode.fd).text);
    if (error == ENCODER_GPU_WRONG || error == ENCODER_NEEDS_CPU) {
        build->needs_cpu = build->incomplete = true;
        return;
    }
    /* Other files have been taking space since this group was begun. */
    if (!error && !parity_has_room(build->file.volume, group_parity_bytes(&build->group)))
        error = -ENOSPC;
    if (!error && !(error = create_draft(build))) {
        build->changed = true;
        if ((error = encoder_write(build->encoder, &build->file, &header)))
            parity_free_range(&build->file, build->group.region);
    }
    if (error)
        note_failure(pass, error);
}

static void end_group(struct pass *pass, const struct verify_result *found)
{
    struct parity_build *build = pass->parity;

    if (found->error || ranges_overlap(&found->mismatches, build->group.content) ||
        !is_unchanged(pass))
        build->incomplete = true;
    else if (found->file_csum != build->csum_before)
        write_group(pass, found->file_csum - build->csum_before);
    encoder_free(build->encoder);
    build->encoder = NULL;
}

static bool suits_gpu(const struct pass *pass, bool many_files)
{
    const struct verify_plan *plan = &pass->plan;
    /* Cipher pages get to the GPU only if it decrypts them, and so does all of the hashing. */
    bool hashes_there =
        !plan->whole_algs || (many_files && !(plan->whole_algs & DIGEST_BIT(DIGEST_XXH3)));

    return !plan->on_cpu &&
           (plan->size >= GPU_MIN_BYTES || many_files ||
            batcher_policy(plan->batcher) == BACKEND_CUDA) &&
           (!pass->parity->layout.encrypted || (!plan->sparse && hashes_there));
}

static void begin_group(struct pass *pass, uint64_t offset, bool many_files)
{
    struct parity_build *build = pass->parity;

    build->group = group_at(&build->layout, offset);
    if (!ranges_overlap(&build->stale, build->group.content))
        return;
    if (build->only_parity &&
        !parity_has_room(build->file.volume, group_parity_bytes(&build->group)))
        note_failure(pass, -ENOSPC);
    else if (!(build->encoder =
                   encoder_new(pass->plan.batcher, &build->group, suits_gpu(pass, many_files))))
        note_failure(pass, -ENOMEM);
}

/* Where the first stale group from this offset on begins, or UINT64_MAX. */
static uint64_t next_stale(const struct parity_build *build, uint64_t offset)
{
    for (unsigned i = 0; i < build->stale.count; i++)
        if (offset < build->stale.at[i].end)
            return max_u64(offset, build->stale.at[i].start);
    return UINT64_MAX;
}

bool pass_parity_advance(struct pass *pass, struct parity_step *step, uint64_t *advance)
{
    struct parity_build *build = pass->parity;
    uint64_t offset = verify_offset(pass->verify);
    struct verify_result found;

    if (!pass->plan.in_order)
        return true;
    if (offset >= build->group.content.end) {
        /* An encoder on the CPU holds memory that others may be waiting for, so it keeps its
         * thread. */
        if (build->encoder && !encoder_jobs(build->encoder))
            verify_wait(pass->verify);
        if (!verify_peek(pass->verify, &found))
            return false;
        if (build->encoder)
            end_group(pass, &found);
        build->csum_before = found.file_csum;
        if (build->only_parity)
            verify_skip(pass->verify, offset = next_stale(build, offset), advance);
        if (offset >= build->layout.size)
            return true;
        begin_group(pass, offset, step->many_files);
    }
    step->pause = build->group.content.end;
    if (build->encoder) {
        step->filter = encoder_filter(build->encoder);
        step->jobs = encoder_jobs(build->encoder);
        step->many_files = step->jobs && (step->many_files || build->layout.encrypted);
    } else if (build->only_parity) {
        verify_skip(pass->verify, step->pause, advance);
    }
    return true;
}

/*
 * Exclusive, once every group is current. Frees what no group needs, and gives the new stamp to
 * groups that were kept. Returns how many groups there are, or an error.
 */
static int64_t settle(struct pass *pass)
{
    struct parity_build *build = pass->parity;
    bool restamps = build->link.stamp != pass->file->state->record.parity.stamp;
    struct group group = {0};
    struct parity_header header;
    uint64_t csum, used_end = 0;
    int64_t groups = 0;
    int result;

    while ((result = survey_next_group(pass->file, &build->layout, group.content.end, &group,
                                       &csum)) == 1) {
        parity_free_range(&build->file, (struct range){used_end, group.region.start});
        used_end = group.region.end;
        groups++;
        if (!restamps)
            continue;
        if (!parity_read_header(&build->file, &group, &csum, &header))
            return -EIO;
        if (header.stamp == build->link.stamp)
            continue;
        header.stamp = build->link.stamp;
        if ((result = parity_write_headers(&build->file, &group, &header)))
            return result;
    }
    if (!result)
        parity_free_range(&build->file, (struct range){used_end, RANGE_ENDLESS});
    build->changed |= restamps && groups;
    return result ? result : groups;
}

/* Exclusive. Returns whether the record names the build's file now. */
static bool link_build(struct pass *pass, bool current)
{
    struct file *file = pass->file;
    struct parity_build *build = pass->parity;
    const struct parity_link *old = &file->state->record.parity;
    int64_t groups = current ? settle(pass) : 0;

    if (groups < 0) {
        note_failure(pass, (int)groups);
        current = false;
    }
    if (current && !groups) {
        build->link.percent = 0;
        build->changed = old->percent != 0;
    }
    /* Some groups are better than none. */
    if (!current && (old->percent || !state_is_complete(file->state) || !build->is_draft))
        return false;
    if (!current)
        build->link.stamp = 0;
    if (build->changed) {
        stored_link_parity(file, &build->link);
        index_set_dirty(file);
    }
    return build->changed && build->link.percent;
}

int pass_parity_conclude(struct pass *pass, int concluded)
{
    struct parity_build *build = pass->parity;
    struct file *file = pass->file;
    bool sound = !concluded && pass->result.status == STATUS_OK;
    bool linked = link_build(pass, sound && !pass->written_meanwhile && !build->incomplete);
    bool current = !pass->written_meanwhile && !build->incomplete;

    if (build->is_draft && build->file.fd >= 0 && !linked)
        meta_object_remove(file->cache->volume, OBJECT_PARITY, &build->link.id);
    if (sound && build->needs_cpu && !pass->on_cpu) {
        concluded = PASS_IN_DOUBT;
    } else if (sound) {
        pass->parity_judged = true;
        pass->result.status = current ? STATUS_OK : STATUS_UNPROTECTED;
        pass->result.recorded = build->changed || (pass->result.recorded && !build->only_parity);
    }
    parity_file_close(&build->file);
    free(build);
    pass->parity = NULL;
    file->building_parity = false;
    return concluded;
}
