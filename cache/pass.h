/* One reading of a whole file, to check it, to record it, or both. Requests and results are flat.
 */
#ifndef SUMFS_CACHE_PASS_H
#define SUMFS_CACHE_PASS_H

#include "base/ranges.h"
#include "cache/file.h"

enum status {
    STATUS_OK,
    STATUS_CORRUPT,
    STATUS_UNREADABLE,
    STATUS_MISSING, /* never a pass's finding */
    STATUS_CHANGED,
    STATUS_NEW,
    STATUS_UNVERIFIED,
};

#define STATUSES 7

const char *status_name(enum status status);

enum pass_goal {
    /* Compares the content with all that is stored, and stores nothing. */
    PASS_VERIFY,
    PASS_VERIFY_QUICK,
    /* Hashes what is there and compares it with expected, whatever the record says. */
    PASS_COMPARE,
    /* Gives algs of what the file should be (of what is there, if new or changed); stores nothing.
     */
    PASS_LIST,
    /* The same, but stores what it computes, unless the file is changed. */
    PASS_QUERY,
    /* Also completes block digests, and records nothing that differs from expected. */
    PASS_SCAN,
    PASS_SCAN_CHANGED,
    /* Records the present content, whatever was recorded. */
    PASS_ACCEPT,
};

#define PASS_GOALS 8

struct pass_request {
    enum pass_goal goal;
    unsigned algs;          /* the whole-file digests wanted; a scan stores them, and block ones */
    unsigned expected_algs; /* a difference is corrupt, even if the file is otherwise complete */
    struct digests expected;
};

struct pass_result {
    enum status status; /* afterwards: a new file that was recorded is ok */
    bool recorded;      /* it had something to store, which the next commit does */
    bool unexpected;    /* corrupt because it differs from expected */
    unsigned algs;      /* set in digests; none when damage kept them from being computed */
    struct digests digests;
    uint64_t size;
    uint64_t bytes_read;
    struct ranges damage; /* empty if unknown; over RANGES_MAX, the nearest ones are joined */
};

/* "START-END,..." with inclusive ends. */
struct damage_text {
    char text[RANGES_MAX * 42];
};
void damage_format(struct damage_text *out, const struct ranges *damage);

/*
 * Runs a pass in the calling thread. Returns 0, -EINVAL for a request out of range, -EROFS for a
 * scan or an accept on a reader's volume, -EINTR, -EBUSY if the file was written meanwhile and the
 * goal needs it to stand still (verifying does not), or the system's error. A PASS_LIST or
 * PASS_QUERY holds the file's writers back instead.
 */
int pass_run(struct file *file, const struct pass_request *request, const struct cancel *cancel,
             struct pass_result *result);

#endif
