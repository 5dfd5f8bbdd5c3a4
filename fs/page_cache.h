/* Keeps the kernel's cached pages of a file from outliving the content that they were read from. */
#ifndef SUMFS_FS_PAGE_CACHE_H
#define SUMFS_FS_PAGE_CACHE_H

#include "fs/request.h"

/* Count the open handles that read through the kernel's pages, and that may write through them. */
void page_cache_add_reader(struct node *node, bool mappable);
void page_cache_remove_reader(struct node *node, bool mappable);

/* Whether a mapping could store to a page from this offset on. */
bool page_cache_may_be_dirty(struct node *node, uint64_t from);

/* The file's size, as the kernel was last told. */
uint64_t page_cache_size(struct node *node);

/* Notes that the content has changed. Returns whether any handle reads the kernel's pages. */
bool page_cache_mark_stale(struct node *node);

/* The kernel takes the file to be so long after a write that ends here, or with 0 after O_TRUNC. */
void page_cache_note_end(struct node *node, off_t end);

/*
 * For an open: lets the kernel keep its pages only if the file is as it was at the last one. Tells
 * whether the kernel has had another size for it.
 */
int page_cache_revalidate(const struct target *target, struct fuse_file_info *info, bool *resized);

/* Drops the kernel's attributes and its pages in the range; a length of 0 runs to the end. */
void page_cache_invalidate(struct fs *fs, const struct node *node, off_t offset, off_t length);

/* Makes the kernel take the file to be at least so long. It learns that only with the last byte. */
void page_cache_extend(struct fs *fs, const struct node *node, uint64_t size, uint8_t last_byte);

#endif
