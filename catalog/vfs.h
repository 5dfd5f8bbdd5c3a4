/* How SQLite reaches a file in .sumfs, whose owner may be another user. */
#ifndef SUMFS_CATALOG_VFS_H
#define SUMFS_CATALOG_VFS_H

#include <sqlite3.h>

/* Opens an existing database in a directory that is open. Returns SQLite's result code. */
int vfs_open(int directory_fd, const char *name, sqlite3 **db);

#endif
