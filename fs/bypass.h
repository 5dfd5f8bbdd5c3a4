/*
 * Changes that go past the kernel's pages: direct writes, holes, copies and O_TRUNC. Until those
 * pages are dropped, a mapping can dirty one that has the old bytes, and have it written back. That
 * must not undo the change.
 */
#ifndef SUMFS_FS_BYPASS_H
#define SUMFS_FS_BYPASS_H

#include "base/ranges.h"
#include "fs/request.h"

/* Every page size is a multiple of it. */
#define BYPASS_PAGE_BYTES 4096

/* Enough for any write. The kernel itself drops what is stored in a hole or a copy meanwhile. */
#define BYPASS_PAGES (FILE_IO_MAX_BYTES / BYPASS_PAGE_BYTES + 1)

struct bypass {
    const struct target *target;
    uint64_t old_size;
    struct range changed;      /* empty unless the kernel may have pages of it in use */
    bool size_unannounced;     /* so a page that the kernel reads may lose the new bytes again */
    bool reread[BYPASS_PAGES]; /* the pages from its start that have the new bytes */
};

/* Before the change. It waits for the pages that are being written back, and holds up others. */
void bypass_begin(struct bypass *bypass, const struct target *target);

/*
 * After it, and for a write before the file can be read. The kernel sends a file one change with a
 * range at a time. Returns whether bypass_end must follow, before the reply and with no lock held.
 */
bool bypass_applied(struct bypass *bypass, struct range changed);
void bypass_end(struct bypass *bypass);

/*
 * Before bypass_end, for a write that ends here. Until the kernel knows the new size, it zeroes the
 * new bytes in a page that it writes back, and a later writeback would store those zeros.
 */
void bypass_announce_end(struct bypass *bypass, struct file *file, uint64_t end);

/* After pages were read for the kernel. Returns whether they must be read again. */
bool bypass_note_read(struct node *node, struct range range);

/*
 * Around the writing of mapped pages. The first gives old pages the bytes of the change, and
 * returns how many bytes are still within the file, or an error. The second must follow in any
 * case.
 */
ssize_t bypass_begin_writeback(const struct target *target, struct file *file, char *pages,
                               struct range range);
void bypass_end_writeback(struct node *node);

#endif
