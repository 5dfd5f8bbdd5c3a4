/* A pass: one reading of a whole file in use, to check it, to record it, or both. */
#ifndef SUMFS_CACHE_PASS_H
#define SUMFS_CACHE_PASS_H

#include <errno.h>
#include <stdatomic.h>

#include "cache/file.h"
#include "store/claims.h"
#include "verify/status.h"
#include "verify/verify.h"

/* The table in pass_plan.c says what each of them means for the steps of a pass. */
enum pass_goal {
    /* Compares the content with all that is stored, and stores nothing. */
    PASS_VERIFY,
    PASS_VERIFY_QUICK,
    /* Hashes what is there and compares it with expected, whatever the record says. */
    PASS_COMPARE,
    /* Gives algs of what the file should be, or of what a new or changed one is. Stores nothing. */
    PASS_LIST,
    /* The same, but stores what it computes, unless the file is changed. */
    PASS_QUERY,
    /* Also completes block digests, and records nothing that differs from expected. */
    PASS_SCAN,
    PASS_SCAN_CHANGED,
    /* Records the present content, whatever was recorded. */
    PASS_ACCEPT,
    /* Verifies, rewrites from parity what is damaged, and renews the parity if need be. */
    PASS_HEAL,
    /* Builds the parity that is not current, as a scan also does, and nothing else. */
    PASS_PROTECT,
    /* Gives what is known without a reading: stored digests, and damage that has been met. */
    PASS_PEEK,
};

#define PASS_GOALS 11

/* Each is 0 for none. A pass over a part heeds only the first. */
struct pass_bounds {
    uint64_t bytes_per_second;
    uint64_t end_ns;     /* by the monotonic clock: it then ends with PASS_OUT_OF_TIME */
    uint64_t size_below; /* a file of this size or more is not read: PASS_TOO_LARGE */
};

#define PASS_OUT_OF_TIME (-ETIME)
#define PASS_TOO_LARGE (-E2BIG)

struct pass_request {
    enum pass_goal goal;
    unsigned algs;          /* the whole-file digests wanted; a scan stores them, and block ones */
    unsigned expected_algs; /* a difference is corrupt, even if the file is otherwise complete */
    struct digests expected;
    bool keeps_evidence;    /* for a scan: after such a difference, the file stays corrupt, */
    bool may_be_edited;     /* unless this is set, and the file matches its record */
    bool cached;            /* a check reads through the page cache, and not the disk */
    bool trusts_headers;    /* parity counts as current without a reading of its shards */
    bool unattended;        /* healing leaves alone what may be an edit */
    bool reads_disk;        /* a scan too reads past the page cache */
    bool needs_csum;        /* digests at hand do not spare a reading, if the file csum is not */
    struct witness witness; /* for a file without a record; a mount asks its observer instead */
    struct pass_bounds bounds;
    /*
     * Unless it is empty, a verifying goal compares only these blocks, by their csums. A file that
     * can only be judged as a whole is still read as a whole.
     */
    struct range part;
    atomic_uint_fast64_t *progress_bytes; /* if not NULL, pass_run keeps it up to date */
};

/* Whether the file has no record, or a partial one, which a pass discards if the table is lost. */
bool pass_may_need_witness(struct file *file);

struct pass_result {
    enum status status; /* afterwards: a new file that was recorded is ok */
    bool recorded;      /* it had something to store, which the next commit does */
    bool unexpected;    /* corrupt because it differs from expected */
    /* Corrupt because it differs from that. Unless it is unexpected too, digests are the claim's.
     */
    enum claim_source contradicts;
    bool matches_record; /* and is corrupt only for one of these two reasons */
    bool record_damaged;
    bool healed;     /* parity has rewritten some of it */
    bool repairable; /* after verifying: parity can heal all of the damage */
    unsigned algs;   /* set in digests; none when damage kept them from being computed */
    struct digests digests;
    bool has_parity; /* it was seen to be current */
    uint64_t size;
    uint64_t file_csum;    /* at this block size, */
    unsigned block_shift;  /* which is 0 if it is not known */
    uint64_t bytes_left;   /* after the part that was asked for */
    struct inode_key key;  /* the backing file's, */
    uint64_t number;       /* and its filesystem_file_number */
    struct timespec mtime; /* when the reading began */
    uint64_t bytes_read;
    /* Or what was healed, or is unverified. Empty if unknown. Over RANGES_MAX, some are joined. */
    struct ranges damage;
};

/*
 * Runs a pass in the calling thread. Returns 0, -EINVAL for a request out of range, -EROFS for a
 * scan or an accept on a reader's volume, -EINTR, -EBUSY if the file was written meanwhile and the
 * goal needs it to stand still (verifying does not), or the system's error. A PASS_LIST or
 * PASS_QUERY holds the file's writers back instead.
 */
int pass_run(struct file *file, const struct pass_request *asked, const struct cancel *cancel,
             struct pass_result *result);

/* For another reading that needs the file to stand still. The first returns 0 or -EINTR. */
int pass_hold_writers(struct file *file, const struct cancel *cancel);
void pass_release_writers(struct file *file);

/* A pass in steps, for those who run many at once. It holds no writer back, and tries once. */
struct pass;

/* Decides what to read. cancel outlives the pass. On success, pass_end must follow. */
int pass_begin(struct pass **out, struct file *file, const struct pass_request *request,
               const struct cancel *cancel);

/* What it reads, and whether it reads at all: the answer may have been at hand. */
const struct verify_plan *pass_get_plan(const struct pass *pass);
bool pass_reads(const struct pass *pass);

/* Whether the disk puts the data into the batches itself, with no copy by the CPU. */
bool pass_reads_directly(const struct pass *pass);

/* As verify_step and verify_park. */
enum verify_progress pass_step(struct pass *pass, bool many_files, uint64_t *advance);
bool pass_park(struct pass *pass, struct queue *queue, struct list *link);

/* Once no chunk is outstanding. Draws the conclusions, and frees the pass. */
int pass_end(struct pass *pass, struct pass_result *result);

#endif
