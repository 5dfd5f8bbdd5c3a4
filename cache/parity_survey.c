#include "cache/parity_survey.h"

#include "cache/stored_record.h"

int survey_group_csum(const struct file *file, const struct group *group, uint64_t *csum)
{
    struct table_totals totals = {0};
    int result = table_total(file->state->table,
                             blocks_of(file, group->content, group->layout.size), &totals);

    *csum = totals.file_csum;
    return result < 0 ? result : 0;
}

int survey_next_group(const struct file *file, const struct parity_layout *layout, uint64_t offset,
                      struct group *group, uint64_t *csum)
{
    uint64_t end = blocks_of(file, EVERYTHING, layout->size).end;

    for (; offset < layout->size; offset = group->content.end) {
        uint64_t index = table_next(file->state->table, block_at(file, offset));

        if (index >= end)
            break;
        *group = group_at(layout, block_start(file, index));

        int error = survey_group_csum(file, group, csum);
        if (error || *csum)
            return error ? error : 1;
    }
    return 0;
}

struct survey {
    struct file *file;
    uint64_t generation;
    struct parity_layout layout;
    struct parity_file parity;

    /* The group at hand, and what its header must say. */
    struct group group;
    uint64_t csum, stamp;
};

/* Shared. On an encrypted volume, the stamp that the group's present pages go by, or 0. */
static uint64_t stamp_of(const struct file_state *state, const struct group *group)
{
    if (state->record.parity.stamp)
        return state->record.parity.stamp;
    return ranges_overlap(&state->rewritten, group->content) ? 0 : state->former_stamp;
}

/* Moves on. Returns as survey_next_group does, or -EBUSY if the table cannot tell. */
static int next_group(struct survey *survey)
{
    struct file *file = survey->file;
    int result = -EBUSY;

    pthread_rwlock_rdlock(&file->lock);
    if (file->state->generation == survey->generation && state_is_complete(file->state) &&
        file->state->table)
        result = survey_next_group(file, &survey->layout, survey->group.content.end, &survey->group,
                                   &survey->csum);
    survey->stamp = stamp_of(file->state, &survey->group);
    pthread_rwlock_unlock(&file->lock);
    return result == -EBADMSG ? -EBUSY : result;
}

/* Returns 1, 0, or -ENOMEM. */
static int is_current(const struct survey *survey, enum survey_depth depth)
{
    struct parity_header header;

    if (!parity_read_header(&survey->parity, &survey->group, &survey->csum, &header) ||
        (survey->layout.encrypted && (!survey->stamp || header.stamp != survey->stamp)))
        return 0;
    return depth == SURVEY_HEADERS ? 1
                                   : parity_check_region(&survey->parity, &survey->group, &header);
}

int survey_parity(struct file *file, unsigned percent, enum survey_depth depth, struct range part,
                  const struct cancel *cancel, struct ranges *stale)
{
    struct survey survey = {.file = file};

    pthread_rwlock_rdlock(&file->lock);
    struct parity_link link = file->state->record.parity;
    bool usable = link.percent >= percent && !link.on_hold && stored_trusts_parity(file);
    survey.generation = file->state->generation;
    survey.layout = layout_of(file, max_u64(link.percent, percent), file->state->size);
    int result = parity_file_init(&survey.parity, file->cache->volume, &file->content.keys);
    pthread_rwlock_unlock(&file->lock);

    if (!result && usable)
        result = parity_file_open(&survey.parity, &link.id,
                                  depth == SURVEY_DISK ? PARITY_READ_DISK : PARITY_READ);
    if (part.end < survey.layout.size)
        survey.group.content.end = part.start;
    while (result >= 0 && (result = is_cancelled(cancel) ? -EINTR : next_group(&survey)) == 1 &&
           survey.group.content.start < part.end)
        if ((result = is_current(&survey, survey.group.content.start < part.start ? SURVEY_HEADERS
                                                                                  : depth)) == 0)
            ranges_add_widening(stale, survey.group.content);
    parity_file_close(&survey.parity);
    if (result == -EBUSY)
        ranges_add_widening(stale, EVERYTHING);
    return result == -EBUSY || result > 0 ? 0 : result;
}

int file_parity_state(struct file *file, const struct cancel *cancel)
{
    struct ranges stale = {0};

    pthread_rwlock_rdlock(&file->lock);
    unsigned linked = file->state->record.parity.percent;
    pthread_rwlock_unlock(&file->lock);

    unsigned percent = max_u64(linked, file->cache->parity_percent);
    int error =
        percent ? survey_parity(file, percent, SURVEY_HEADERS, EVERYTHING, cancel, &stale) : 0;
    if (error)
        return error;
    return percent && !stale.count ? PARITY_CURRENT : linked ? PARITY_STALE : PARITY_NONE;
}
