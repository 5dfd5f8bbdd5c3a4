#include "cache/parity_reader.h"

#include "cache/parity_survey.h"
#include "cache/stored_record.h"

int parity_reader_open(struct parity_reader *reader, struct file *file)
{
    const struct file_state *state = file->state;
    const struct parity_link *link = &state->record.parity;
    /* A file of zeros has no parity file, and needs none. */
    unsigned percent = link->percent ? link->percent : file->cache->parity_percent;

    if (!percent || !file->cache->volume || !state_is_protected(state) || state->record.partial ||
        !stored_trusts_parity(file))
        return -ENODATA;
    *reader = (struct parity_reader){
        .file = file, .layout = layout_of(file, percent, state->size), .direct.fd = -1};

    int error = parity_file_init(&reader->parity, file->cache->volume, &file->content.keys);
    if (!error)
        error = direct_open(&reader->direct, file->content.inode);
    if (!error && link->percent)
        error = parity_file_open(&reader->parity, &link->id, PARITY_READ);
    if (error)
        parity_reader_close(reader);
    return error;
}

void parity_reader_close(struct parity_reader *reader)
{
    decoder_free(reader->decoder);
    direct_close(&reader->direct);
    parity_file_close(&reader->parity);
}

int parity_reader_select(struct parity_reader *reader, uint64_t offset)
{
    const struct file *file = reader->file;
    struct group *group = &reader->group;
    bool by_table = file->state->table_state == TABLE_GOOD;
    struct parity_header header;
    uint64_t csum = 0;

    if (group->content.start <= offset && offset < group->content.end)
        return 0;
    decoder_free(reader->decoder);
    reader->decoder = NULL;
    *group = group_at(&reader->layout, offset);
    if (intents_overlap(&file->state->record.intents, group->content))
        return 0;

    int error = by_table ? survey_group_csum(file, group, &csum) : 0;
    bool all_zeros = by_table && !csum;
    if (error || (!all_zeros &&
                  !parity_read_header(&reader->parity, group, by_table ? &csum : NULL, &header)))
        return error;
    reader->decoder =
        decoder_new(file->cache->batcher, &reader->parity, group, all_zeros ? NULL : &header);
    return reader->decoder ? 0 : -ENOMEM;
}

ssize_t parity_reader_read(struct parity_reader *reader, uint64_t index, uint8_t *buffer)
{
    const struct file *file = reader->file;
    struct content content = content_on_cpu(&file->content, &reader->direct);
    int error = parity_reader_select(reader, block_start(file, index));

    if (error)
        return error;
    content.filter = reader->decoder ? decoder_filter(reader->decoder) : NULL;
    return content_read(&content, buffer, block_length(file, index, reader->layout.size),
                        block_start(file, index));
}

uint64_t parity_reader_next(struct parity_reader *reader, uint64_t offset)
{
    const struct range *selected = &reader->group.content;

    return reader->decoder && selected->start <= offset && offset < selected->end
               ? offset
               : parity_next_group(&reader->parity, &reader->layout, offset);
}
