#include "fs/caller.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Where there are both, the plain call takes 16-bit ids. */
#ifdef SYS_setgroups32
#define SET_GROUPS SYS_setgroups32
#else
#define SET_GROUPS SYS_setgroups
#endif

#define USUAL_GROUPS 64

int caller_adopt_umask(fuse_req_t req)
{
    static _Thread_local bool unshared;
    static _Thread_local mode_t current;
    mode_t wanted = fuse_req_ctx(req)->umask;

    if (!unshared && unshare(CLONE_FS) < 0)
        return io_error();
    if (!unshared || current != wanted)
        umask(wanted);
    unshared = true;
    current = wanted;
    return 0;
}

/* Returns how many are in *groups, which is to be freed: none if the caller cannot be seen. */
static int list_groups(fuse_req_t req, gid_t **groups)
{
    for (int capacity = USUAL_GROUPS;; capacity *= 4) {
        *groups = malloc((size_t)capacity * sizeof(gid_t));

        int count = *groups ? fuse_req_getgroups(req, capacity, *groups) : 0;
        if (count <= capacity)
            return count > 0 ? count : 0;
        free(*groups);
    }
}

/* Only root can act as someone else. */
static bool must_switch(fuse_req_t req)
{
    const struct fuse_ctx *caller = fuse_req_ctx(req);
    const struct fs *fs = fs_of(req);

    return fs->uid == 0 && (caller->uid != 0 || caller->gid != fs->gid);
}

static void set_identity(const struct fs *fs, uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    /* Each change resets this flag to fs.suid_dumpable, and a core would hold plaintext. */
    if (fs->volume->key)
        prctl(PR_SET_DUMPABLE, 0);
}

int caller_become(fuse_req_t req)
{
    const struct fuse_ctx *caller = fuse_req_ctx(req);
    gid_t *groups;

    if (!must_switch(req))
        return 0;

    /* glibc's setgroups would change every thread. */
    int count = list_groups(req, &groups);
    int error = io_result(syscall(SET_GROUPS, count, groups));
    free(groups);
    if (error)
        return error;
    set_identity(fs_of(req), caller->uid, caller->gid);
    /* setfsuid reports no failure, but an invalid id reads the present one back. */
    return (uid_t)setfsuid((uid_t)-1) == caller->uid ? 0 : -EPERM;
}

void caller_leave(fuse_req_t req)
{
    if (!must_switch(req))
        return;
    set_identity(fs_of(req), 0, fs_of(req)->gid);
    syscall(SET_GROUPS, 0, NULL);
}

int caller_check_owner(fuse_req_t req, const struct target *target)
{
    struct stat st;

    if (fstat(target->inode.fd, &st) < 0)
        return io_error();
    return caller_is_root(req) || fuse_req_ctx(req)->uid == st.st_uid ? 0 : -EPERM;
}

bool caller_in_group(fuse_req_t req, gid_t group)
{
    bool member = fuse_req_ctx(req)->gid == group;
    gid_t *groups = NULL;

    for (int left = member ? 0 : list_groups(req, &groups); left > 0 && !member; left--)
        member = groups[left - 1] == group;
    free(groups);
    return member;
}
