/* An inode's attributes as the mount shows them. */
#ifndef SUMFS_FS_METADATA_H
#define SUMFS_FS_METADATA_H

#include "fs/request.h"

/* As fstat, without the traces of bookkeeping, and with the size that a file should have. */
int metadata_stat(const struct target *target, struct stat *st);

/* The inode number that the mount shows. */
ino_t metadata_number(const struct fs *fs, dev_t device, ino_t number);

/* Describes a node whose lookup has been counted. st is as from metadata_stat. */
void metadata_describe(struct fs *fs, struct node *node, const struct stat *st,
                       struct fuse_entry_param *entry);

/* Looks a name up, and counts the lookup. */
int metadata_look_up(struct fs *fs, const struct dentry *dentry, struct fuse_entry_param *entry);

/* Closes the target, and replies with the error or with its attributes. */
void metadata_reply(fuse_req_t req, const struct target *target, int error);

/* Gives a symbolic link the length of the target that it shows. */
void metadata_size_link(const struct fs *fs, int at_fd, const char *name, struct stat *st);

/* As metadata_look_up, for "." and "..", which only a file handle leads to. */
int metadata_look_up_dots(struct fs *fs, fuse_ino_t id, const char *dots,
                          struct fuse_entry_param *entry);

#endif
