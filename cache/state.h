/*
 * What is believed about a file in use. Only state.c changes it: the rest of the cache reads a
 * const struct file_state, and reports events to the machine. No event does any I/O, but for
 * asking an encrypted file's last page for the size. The file's lock guards it all.
 *
 * THE STATES
 *
 *   UNLOADED  Nothing has been looked at yet.
 *   NEW       There is no record. Reads are not checked.
 *   VALID     The record says what the content should be. Reads are checked against the table.
 *   UNCLEAN   The same, but for the ranges under record.intents, whose entries may be stale:
 *             a crash or a failed write came between changing the data and the table.
 *   TOUCHED   The mtime is not the record's, but the size is. The content may be the same, and
 *             nobody has compared it yet. Reads are not checked.
 *   CHANGED   It was edited outside the mount. Reads are not checked.
 *
 * VALID and UNCLEAN files are called protected.
 *
 * THE TRANSITIONS
 *
 *   From                     Event                   To
 *   UNLOADED                 state_load_new          NEW
 *   any                      state_load_record       UNCLEAN if it has intents, or else by mtime
 *   VALID, TOUCHED, CHANGED  state_observe           by mtime, if the file was edited
 *   TOUCHED, CHANGED         state_note_own_change   by mtime
 *   TOUCHED                  state_compared          VALID or CHANGED
 *   VALID                    state_mark_unclean      UNCLEAN
 *   UNCLEAN                  state_recovered         VALID
 *   any but UNLOADED         state_restart           VALID
 *   any but UNLOADED         state_adopt             VALID
 *   any but UNLOADED         state_discard_record    NEW
 *
 * "By mtime" is VALID if the mtime is the record's, else TOUCHED if the size is, else CHANGED.
 * Nobody can edit ciphertext, so on an encrypted volume it is always VALID.
 *
 * THE INVARIANTS
 *
 *   1. The record has intents exactly when the file is UNCLEAN.
 *   2. A protected or TOUCHED file has the record's size.
 *   3. On a plain volume, a protected file has the record's mtime, and a TOUCHED one has not.
 *      On an encrypted volume, no file is TOUCHED or CHANGED.
 *   4. Only a record that knows every block has whole-file digests. A NEW file's has none.
 *   5. Only a file that is not protected has digests of its present content.
 *   6. A table that is good exists.
 */
#ifndef SUMFS_CACHE_STATE_H
#define SUMFS_CACHE_STATE_H

#include <stdatomic.h>

#include "store/content.h"
#include "store/table.h"

enum record_state {
    STATE_UNLOADED,
    STATE_NEW,
    STATE_VALID,
    STATE_UNCLEAN,
    STATE_TOUCHED,
    STATE_CHANGED,
};

enum table_state {
    TABLE_UNCHECKED,
    TABLE_GOOD,   /* it adds up to the record's file csum */
    TABLE_BROKEN, /* it does not, and neither does the content */
};

struct file_state {
    /* These three may be read without the lock. */
    _Atomic enum record_state is;
    atomic_uint_fast64_t size; /* as the mount shows it */
    atomic_bool unlinked;

    /* The truth, ahead of the disk. Where it is stored (open, external, table_id) is not kept. */
    struct record record;
    bool resized_unasked; /* the size may have changed by other means than a write or a cut */
    uint64_t generation;  /* rises whenever the content or the record may be another */

    struct table *table; /* NULL if it is lost */
    enum table_state table_state;
    unsigned missing_algs; /* as in table_totals, at the table's last check */

    struct stat seen;               /* the backing file, after our last change or look */
    struct timespec rightful_mtime; /* differs from the file's only after a repair was cut short */

    unsigned present_algs;
    struct digests present;

    /* While the record's parity stamp is 0: the one before, if known, and what has changed since.
     */
    uint64_t former_stamp;
    struct ranges rewritten;
};

struct state_machine;

/* content outlives the machine. Returns NULL when out of memory. */
struct state_machine *state_machine_new(const struct content *content, bool encrypted);

/* Leaves the table to the caller. Accepts NULL. */
void state_machine_free(struct state_machine *machine);

const struct file_state *state_view(const struct state_machine *machine);

/* Returns the number of an invariant that does not hold, or 0. Debug builds ask at each event. */
int state_broken_invariant(const struct file_state *state, bool encrypted);

static inline bool state_is_protected(const struct file_state *state)
{
    return state->is == STATE_VALID || state->is == STATE_UNCLEAN;
}

/* Whether the record knows every block. */
static inline bool state_is_complete(const struct file_state *state)
{
    return state->is == STATE_VALID && !state->record.partial;
}

/* Whether the backing file's mtime or size differs from what was last seen. */
bool state_is_edited(const struct file_state *state, const struct stat *st);

void state_load_new(struct state_machine *machine, const struct stat *st, unsigned block_shift);

/* Follows state_set_table with the record's table, which then counts as unchecked. */
void state_load_record(struct state_machine *machine, const struct stat *st,
                       const struct record *record);

/* The backing file looks so now, and any change to it was someone else's. */
void state_observe(struct state_machine *machine, const struct stat *st);

/* The backing file looks so now, after a change that we have made. */
void state_note_own_change(struct state_machine *machine, const struct stat *st);

/* A TOUCHED file's content has been compared with its record. */
void state_compared(struct state_machine *machine, bool same);

/* A VALID file's content was written, and its entries are to follow. */
void state_note_write(struct state_machine *machine, uint64_t size);

/* Other cipher pages are about to hold this range, whether or not its content changes. */
void state_note_new_pages(struct state_machine *machine, struct range range);

/* The record is to name this parity file, or none. */
void state_set_parity(struct state_machine *machine, const struct parity_link *link);

/* Entries of a VALID file have changed, which adds this to the file csum. */
void state_note_entries(struct state_machine *machine, uint64_t csum_change);

/* A VALID file with a partial record has been given an entry for every block. */
void state_note_complete(struct state_machine *machine);

/* The entries under these intents cannot be trusted. The others add up to csum_outside. */
void state_mark_unclean(struct state_machine *machine, const struct intents *intents,
                        uint64_t csum_outside);

/* Those entries have been computed anew, and all of them add up to file_csum. */
void state_recovered(struct state_machine *machine, uint64_t file_csum);

/*
 * These follow state_set_table. The first is for an empty table. The second is for a full one, and
 * keeps the parity file, each of whose groups says for itself whether it still holds.
 */
void state_restart(struct state_machine *machine, uint64_t size, unsigned block_shift,
                   bool partial);
void state_adopt(struct state_machine *machine, uint64_t size, uint64_t file_csum);

void state_discard_record(struct state_machine *machine);

/* For a NEW file. */
void state_set_block_shift(struct state_machine *machine, unsigned block_shift);

/* Keeps digests of the whole content as it is now, unless the record has unknown blocks. */
void state_add_digests(struct state_machine *machine, unsigned algs, const struct digests *digests);

/* Returns the old table, which is the caller's to free. The new one, unless NULL, counts as good.
 */
struct table *state_set_table(struct state_machine *machine, struct table *table);

/* missing_algs counts only for TABLE_GOOD. */
void state_note_table(struct state_machine *machine, enum table_state table_state,
                      unsigned missing_algs);

static inline void state_doubt_table(struct state_machine *machine)
{
    state_note_table(machine, TABLE_UNCHECKED, 0);
}

#endif
