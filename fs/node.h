/*
 * The inodes that the kernel knows. There may be more of them than descriptors, so each remembers
 * its names, and is reopened through its parent when its descriptor has been given up.
 */
#ifndef SUMFS_FS_NODE_H
#define SUMFS_FS_NODE_H

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "cache/file.h"
#include "fs/file_version.h"
#include "fs/identity.h"
#include "store/hidden/entry_names.h"
#include "store/stat_overlay.h"

#define NODE_ROOT_ID 1

/* Of a file's hard links, this many are remembered. */
#define NODE_ALIASES_MAX 16

/* What is cached of an inode. The lock guards the rest, and is taken last. */
struct node_cache {
    pthread_rwlock_t writeback_lock; /* shared while mapped pages are written; taken first */
    pthread_mutex_t lock;
    struct bypass *bypass;             /* the one whose pages are being dropped, or NULL */
    bool overlay_held;                 /* the cache has loaded it, and its stat overlay is held */
    unsigned readers;                  /* open handles that use the kernel's page cache */
    unsigned mappable;                 /* those of them that can be mapped for writing */
    off_t reported_size;               /* as last told to the kernel */
    struct timespec reported_ctime;    /* likewise */
    struct file_version stat_version;  /* the backing file when those two were learnt */
    struct file_version pages_version; /* the file that the kernel's pages are from */
    struct timespec listed_ctime;      /* when only_user_xattrs was learnt */
    bool only_user_xattrs;
    struct hidden_directory names; /* of a directory, with hidden names */
    uint64_t names_until_ns;
};

struct node {
    struct map_link link;  /* its key never changes, nor do the next four */
    struct map_link by_id; /* the kernel's node id, as the key's number */
    mode_t type;
    uint32_t generation; /* with the id, it makes up a file handle */
    uint64_t identity;   /* of the backing inode, from identity_read */

    /* Under the table's lock. It lives while any of the three counts is above 0. */
    uint64_t lookups;
    unsigned users, children;
    int fd;                /* -1 if given up; kept while it has users or cannot be reopened */
    bool by_handle;        /* it was found by its id, and can be again */
    bool writable;         /* fd is the one that created it, and goes with the last user */
    bool lost_name;        /* fd may be by a removed name, which NFS keeps for it; it goes too */
    struct alias *aliases; /* the newest first; a directory has at most one */
    uint64_t moved_at;     /* the table's moves when it last lost a name */
    struct list idle, lru;

    struct node_cache cached;

    /* Held from O_TMPFILE until the first link, which may come after the last close. */
    struct file *_Atomic tmpfile;
};

struct nodes {
    /* Shared while a name changes both on disk and here. Taken before lock. */
    pthread_rwlock_t rename_lock;
    pthread_mutex_t lock;
    struct map map, ids;
    struct node *root;
    struct list idle;               /* with a descriptor that may go, the oldest first */
    struct list files, directories; /* all nodes, the longest since a lookup first */
    struct list to_free;            /* to be freed outside the lock */
    unsigned freeing;               /* threads that are freeing one */
    size_t to_free_count, idle_count, idle_max, file_count;
    uint32_t last_serial;                /* of the ids that do not last */
    uint64_t lasting_seed, passing_seed; /* of generations */
    atomic_uint_fast64_t moves;
    struct handle_support root_handles; /* never changes */
};

/* A directory entry: a name, in a directory that is in use. */
struct dentry {
    struct node *parent;
    int parent_fd;
    const char *name;         /* as it is stored */
    struct entry_name stored; /* room for that */
};

/* root_fd stays the caller's. */
int nodes_init(struct nodes *nodes, int root_fd);
void nodes_destroy(struct nodes *nodes);

/* Finds the node under a name, and counts a lookup. st is the backing inode's, as it is stored. */
int nodes_look_up(struct nodes *nodes, const struct dentry *dentry, struct stat *st,
                  struct node **out);

/*
 * The same for what was just made there, or with dentry NULL by O_TMPFILE. fd is -1, or the
 * descriptor that created a regular file. That is taken over, even on failure, and on success the
 * caller is a user of the node.
 */
int nodes_add_created(struct nodes *nodes, const struct dentry *dentry, int fd, struct stat *st,
                      struct node **out);

/*
 * As nodes_look_up, for a file handle: the node with an id, which may be from an earlier mount or
 * made up, and the parent of a directory.
 */
int nodes_look_up_id(struct nodes *nodes, uint64_t id, struct stat *st, struct node **out);
int nodes_look_up_parent(struct nodes *nodes, struct inode directory, struct stat *st,
                         struct node **out);

/* For an id that the kernel holds, or a node that the caller does. NULL for any other. */
struct node *nodes_find(struct nodes *nodes, uint64_t id);

void nodes_forget(struct nodes *nodes, struct node *node, uint64_t lookups);

/* Gives a descriptor, often O_PATH, that lasts until nodes_release. Call it without rename_lock. */
int nodes_use(struct nodes *nodes, struct node *node, struct inode *inode);
void nodes_release(struct nodes *nodes, struct node *node);

/* Notes a rename, or with to NULL a removal. The caller holds rename_lock. */
void nodes_move(struct nodes *nodes, struct node *node, const struct dentry *from,
                const struct dentry *to);

/* The names of one node. */
struct node_names {
    unsigned count;
    struct {
        uint64_t parent_id;
        char name[NAME_MAX + 1];
    } at[NODE_ALIASES_MAX];
};

/* How many nodes that are not directories the kernel should be asked to forget. */
size_t nodes_excess(struct nodes *nodes);

/* Gives the least recently used one's names, or none if it is in use, and makes it the latest. */
void nodes_next_to_evict(struct nodes *nodes, struct node_names *names);

#endif
