/* Between the names that the kernel uses and the stored ones, which most volumes leave the same. */
#ifndef SUMFS_FS_HIDDEN_NAMES_H
#define SUMFS_FS_HIDDEN_NAMES_H

#include "fs/request.h"

/* These set dentry->name, for an entry that is sought and for one that is to be made. */
int hidden_names_find(struct fs *fs, struct dentry *dentry, const char *shown);
int hidden_names_prepare(struct fs *fs, struct dentry *dentry, const char *shown);

/* After any try to make, move or remove the entry. */
void hidden_names_settle(const struct fs *fs, const struct dentry *dentry);

/* Whether a call that has failed with this error on the directory is worth another try. */
bool hidden_names_clear_way(const struct target *directory, int error);

/* For a listing. Sets *shown, perhaps to room, or to NULL for an entry that is no file. */
int hidden_names_show(const struct target *directory, const char *stored, struct entry_name *room,
                      const char **shown);

#endif
