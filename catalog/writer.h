/* The one thread of a process that writes to a catalogue. It commits changes in batches. */
#ifndef SUMFS_CATALOG_WRITER_H
#define SUMFS_CATALOG_WRITER_H

#include "catalog/findings.h"

struct writer_options {
    const struct catalog_location *location;

    /*
     * A daemon's writer keeps no one waiting, and so drops changes when too many have queued up.
     * It makes a catalogue only for a finding, and tries again while a failure may pass. A
     * command's writer needs the catalogue to exist, and does nothing more after a failure.
     */
    bool for_daemon;

    /* If not NULL, called before each batch, with probe.context and with no lock held. */
    void (*prepare)(void *context);
    struct probe probe;
};

struct catalog_writer;

int catalog_writer_start(struct catalog_writer **out, const struct writer_options *options);

/* Copies the change and its paths. Changes are applied in the order in which they were posted. */
void catalog_writer_post(struct catalog_writer *writer, const struct change *change);

#define FLUSH_NO_LIMIT ((uint64_t)1 << 60)

/*
 * Waits until all that was posted is committed, or returns -EBUSY after limit_ns. Other failures
 * have been logged. A daemon's writer fails only while it still holds changes.
 */
int catalog_writer_flush(struct catalog_writer *writer, uint64_t limit_ns);

/* Flushes. Accepts NULL. */
int catalog_writer_stop(struct catalog_writer *writer);

#endif
