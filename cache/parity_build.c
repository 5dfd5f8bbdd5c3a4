#include "cache/parity_build.h"

#include <stdlib.h>

#include "cache/index.h"
#include "cache/stored_record.h"

/* Exclusive. */
static void choose_start(struct pass *pass, bool takes_content)
{
    const struct file *file = pass->file;
    const struct parity_link *old = &file->state->record.parity;
    struct parity_build *build = pass->parity;
    struct group first;

    if (takes_content || old->percent != build->link.percent || old->on_hold ||
        !stored_trusts_parity(file)) {
        build->start = BUILD_ANEW;
        /* A file of zeros needs no parity, and is not read for it. */
        if (takes_content || survey_next_group(file, &build->layout, 0, &first, &(uint64_t){0}))
            ranges_add(&build->stale, EVERYTHING);
    } else if (stored_owns_parity(file, old) &&
               parity_file_open(&build->file, &old->id, PARITY_WRITE) == 0 && build->file.fd >= 0) {
        build->start = BUILD_IN_PLACE;
    } else {
        build->start = BUILD_ON_COPY;
    }
}

/* Exclusive. Sets the pass's parity, if it is to build any. */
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

    struct parity_build *build = pass->parity = malloc(sizeof(*build));
    if (!build)
        return -ENOMEM;
    file->building_parity = true;
    *build = (struct parity_build){
        .layout = layout_of(file, percent, pass->plan.size),
        .link = {.percent = percent, .id = old->id, .stamp = old->stamp},
        .uid = state->seen.st_uid,
        .shrinks = percent < old->percent,
        .only_parity = !reads,
    };

    int error = parity_file_init(&build->file, file->cache->volume, &file->content.keys);
    if (error)
        return error;
    choose_start(pass, takes_content);
    if (build->start != BUILD_IN_PLACE)
        error = stored_new_parity_id(file, &build->link.id);
    while (!error && build->layout.encrypted && !build->link.stamp)
        error = keys_random(&build->link.stamp, sizeof(build->link.stamp));
    return error;
}

static int copy_borrowed(struct parity_build *build, const struct object_id *id)
{
    struct parity_file borrowed;
    int error = parity_file_init(&borrowed, build->file.volume, &build->file.keys);

    if (!error && !(error = parity_file_open(&borrowed, id, PARITY_READ)) && borrowed.fd >= 0) {
        error = parity_has_room(borrowed.volume, build->layout.size / 100 * build->link.percent)
                    ? build_create_file(build)
                    : -ENOSPC;
        if (!error)
            error = parity_copy(&build->file, &borrowed, &build->layout);
        build->changed = true;
    }
    parity_file_close(&borrowed);
    return error;
}

/* Whether a reading for the parity alone would give any. */
static bool is_worth_reading(struct pass *pass)
{
    const struct parity_build *build = pass->parity;

    if (!build->stale.count || build->incomplete)
        return false;

    struct group first = group_at(&build->layout, build->stale.at[0].start);
    if (!build_has_room(build, &first))
        build_fail(pass, -ENOSPC);
    return !build->incomplete;
}

int pass_parity_plan(struct pass *pass, bool reads)
{
    struct file *file = pass->file;

    if (!pass->rules->protects)
        return reads;
    pthread_rwlock_wrlock(&file->lock);
    struct parity_link old = file->state->record.parity;
    int error = begin_build(pass, reads);
    pthread_rwlock_unlock(&file->lock);

    struct parity_build *build = pass->parity;
    if (!error && build && build->start != BUILD_ANEW)
        error = survey_parity(file, old.percent, pass_survey_depth(pass), EVERYTHING, pass->cancel,
                              &build->stale);
    if (error || !build)
        return error ? error : reads;
    if (build->start == BUILD_ON_COPY && (error = copy_borrowed(build, &old.id)))
        build_fail(pass, error);
    pass->plan.in_order = build->stale.count && !build->incomplete;
    return reads || is_worth_reading(pass);
}

/*
 * Exclusive, once every group is current. Frees what no group needs, and gives the new stamp to
 * groups that were kept.
 */
static int settle(struct pass *pass)
{
    struct parity_build *build = pass->parity;
    bool restamps = build->link.stamp != pass->file->state->record.parity.stamp;
    struct group group = {0};
    struct parity_header header;
    uint64_t csum, used_end = 0;
    int result;

    while ((result = survey_next_group(pass->file, &build->layout, group.content.end, &group,
                                       &csum)) == 1) {
        parity_free_range(&build->file, (struct range){used_end, group.region.start});
        used_end = group.region.end;
        build->link.groups++;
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
    build->changed |= restamps && used_end;
    return result;
}

/* Exclusive, for a build that is complete. Returns whether the record must name its file anew. */
static bool finish_whole(struct pass *pass)
{
    struct parity_build *build = pass->parity;
    int error = settle(pass);

    if (error) {
        build_fail(pass, error);
        return false;
    }
    /* A file of zeros names a parity file that need not exist, and an empty one none. */
    if (!build->layout.size)
        build->link.percent = 0;
    if (build->start == BUILD_ANEW)
        build->changed = build->link.percent || pass->file->state->record.parity.percent;
    return build->changed;
}

/* The same for one that is not. Some groups are better than none, but not than the old parity. */
static bool finish_part(struct pass *pass)
{
    struct parity_build *build = pass->parity;
    const struct file_state *state = pass->file->state;

    build->incomplete = true;
    build->link.stamp = 0;
    /* Nothing says since when the file has differed from its record. */
    build->link.on_hold = pass->result.status != STATUS_OK;
    return build->changed && !state->record.parity.percent && state_is_complete(state);
}

int pass_parity_conclude(struct pass *pass, int concluded)
{
    struct parity_build *build = pass->parity;
    struct file *file = pass->file;
    bool sound = !concluded && pass->result.status == STATUS_OK;
    bool links = sound && !pass->written_meanwhile && !build->incomplete ? finish_whole(pass)
                                                                         : finish_part(pass);

    if (links) {
        stored_link_parity(file, &build->link);
        index_set_dirty(file);
    } else if (build->start != BUILD_IN_PLACE && build->file.fd >= 0) {
        meta_object_remove(file->cache->volume, OBJECT_PARITY, &build->link.id);
    }
    if (sound && build->needs_cpu && !pass->on_cpu) {
        concluded = PASS_IN_DOUBT;
    } else if (sound) {
        pass->parity_judged = true;
        pass->result.status = build->incomplete ? STATUS_UNPROTECTED : STATUS_OK;
        pass->result.recorded = links || (pass->result.recorded && !build->only_parity);
    }
    parity_file_close(&build->file);
    free(build);
    pass->parity = NULL;
    file->building_parity = false;
    return concluded;
}
