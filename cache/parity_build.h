/*
 * Building parity in a pass, from the same reading as the digests. parity_build.c decides what to
 * build and gives the result to the record, and parity_groups.c follows the reading.
 *
 * A group is written only if every block of it has matched its entry, or has just given the entry.
 * Unless the build is in place, it makes a new parity file, so that the old one holds for as long
 * as the old record does.
 */
#ifndef SUMFS_CACHE_PARITY_BUILD_H
#define SUMFS_CACHE_PARITY_BUILD_H

#include "cache/pass_steps.h"

struct parity_build {
    enum {
        BUILD_IN_PLACE, /* the stale groups of the file's own parity */
        BUILD_ON_COPY,  /* the same, in a copy of parity that is borrowed or missing */
        BUILD_ANEW,
    } start;
    struct parity_layout layout;
    struct parity_link link;
    struct parity_file file; /* a new one is created when it is first written */
    uid_t uid;
    struct ranges stale;
    bool shrinks;     /* it replaces parity of a higher percentage */
    bool only_parity; /* nothing else needs the reading */

    /* How it has gone. */
    bool changed;    /* the parity is other than before */
    bool incomplete; /* some stale group stays so */
    bool needs_cpu;  /* and that is the GPU's fault */

    struct group group;      /* the one being read */
    struct encoder *encoder; /* NULL if that is not to be built */
    uint64_t csum_before;    /* of the groups before it */
};

static inline int build_create_file(struct parity_build *build)
{
    return build->file.fd < 0 ? parity_file_create(&build->file, &build->link.id, build->uid) : 0;
}

/* One that frees space in the end may use the disk's reserve. */
static inline bool build_has_room(const struct parity_build *build, const struct group *group)
{
    return build->shrinks || parity_has_room(build->file.volume, group_parity_bytes(group));
}

/* Logs why the parity stays incomplete. */
void build_fail(struct pass *pass, int error);

#endif
