#include "catalog/vfs.h"

#include <pthread.h>
#include <stdio.h>

#include "base/io.h"

static sqlite3_vfs *unix_vfs;
static sqlite3_vfs our_vfs;

/* SQLite would resolve the link in /proc to a path, which a mount may hide or a user may swap. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* A journal can name any file as its super-journal, which a rollback would then delete. */
static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *out_flags)
{
    (void)vfs;
    if (flags & SQLITE_OPEN_SUPER_JOURNAL) {
        file->pMethods = NULL;
        return SQLITE_CORRUPT;
    }
    return unix_vfs->xOpen(unix_vfs, name, file, flags, out_flags);
}

static void register_vfs(void)
{
    unix_vfs = sqlite3_vfs_find("unix");
    our_vfs = *unix_vfs;
    our_vfs.zName = "sumfs";
    our_vfs.xFullPathname = keep_path;
    our_vfs.xOpen = open_file;
    sqlite3_vfs_register(&our_vfs, 0);
}

int vfs_open(int directory_fd, const char *name, sqlite3 **db)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char path[128];

    pthread_once(&once, register_vfs);
    /* With the dot, SQLite can open the directory to sync it, although it follows no links. */
    snprintf(path, sizeof path, "%s/./%s", io_link(directory_fd).path, name);
    /* A reader too has to roll back what a crash left. On a read-only disk SQLite only reads. */
    return sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, our_vfs.zName);
}
