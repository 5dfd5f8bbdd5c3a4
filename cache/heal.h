/*
 * Healing: a damaged block is rebuilt from parity, and used only if it then matches its entry.
 * Just the shards that were bad are written. All calls are exclusive, but for the last.
 */
#ifndef SUMFS_CACHE_HEAL_H
#define SUMFS_CACHE_HEAL_H

#include "cache/internal.h"

enum heal_mode {
    HEAL_IF_WRITABLE,
    HEAL_OR_FAIL, /* a block that stays bad on the disk counts as damaged */
};

/* Whether a mere read may heal the file. Otherwise what differs could be an edit. */
static inline bool heal_is_automatic(const struct file *file)
{
    return file->state->record.parity.percent && !file->state->record.parity.on_hold;
}

/*
 * After a read of these blocks has failed: fills buffer with their right bytes, and also heals the
 * other blocks that it finds damaged on the way. On -EBADMSG, it may move *bad to one that is lost.
 */
int heal_read(struct file *file, struct blocks blocks, uint8_t *buffer, enum heal_mode mode,
              uint64_t *bad);

/* Before a write makes parity stale: heals the damage that is known. Returns 0 or -EAGAIN. */
int heal_known_damage(struct file *file);

/* The same in steps, between which the file's generation must stay the same. */
struct healer;

enum healer_purpose {
    HEALER_TRIAL, /* writes nothing */
    HEALER_READ,  /* nobody has asked for it, so it leaves alone what may be an edit */
    HEALER_REPAIR,
};

/* Gives -ENODATA if the file has no parity for that purpose, or no good table. */
int healer_new(struct healer **out, struct file *file, enum healer_purpose purpose);

/* Returns 0, -EBADMSG if the block is lost, -EAGAIN after an outside edit, or the error that kept
 * it from being written. */
int healer_heal(struct healer *healer, uint64_t index);

/* Takes a copy's bytes for one shard, in rising order. The second heals what all offers allow. */
size_t healer_shard_bytes(const struct healer *healer);
int healer_offer(struct healer *healer, uint64_t offset, const uint8_t *data, size_t length);
int healer_use_offers(struct healer *healer);

uint64_t healer_blocks_written(const struct healer *healer);

/* After healer_use_offers: the bytes of the blocks that were offered, if all are right, or 0. */
uint64_t healer_right_bytes(const struct healer *healer);

/* Logs what it has healed in a mount. It syncs nothing, and needs no lock. Accepts NULL. */
void healer_free(struct healer *healer);

#endif
