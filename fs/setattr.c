/* Changing an inode's owner, mode, size and times. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/caller.h"
#include "fs/handle.h"
#include "fs/killpriv.h"
#include "fs/metadata.h"
#include "fs/operations.h"
#include "store/filesystem.h"

#define OWNER_FIELDS (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)
#define TIME_FIELDS (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)

static int set_owner(const struct target *target, const struct stat *wanted, int fields)
{
    uid_t uid = fields & FUSE_SET_ATTR_UID ? wanted->st_uid : (uid_t)-1;
    gid_t gid = fields & FUSE_SET_ATTR_GID ? wanted->st_gid : (gid_t)-1;
    struct file *file = NULL;
    struct stat st;

    /* Loaded first, while its table still names the owner that it has. */
    if (S_ISREG(target->node->type) && uid != (uid_t)-1 && fstat(target->inode.fd, &st) == 0 &&
        st.st_uid != uid && target_try_file(target, 0, &file) < 0)
        file = NULL;

    stat_overlay_lock_for_change(target->inode.key);
    int error = io_result(fchownat(target->inode.fd, "", uid, gid, AT_EMPTY_PATH));
    stat_overlay_unlock_after_change(target->inode.key);
    if (file && !error)
        file_owner_changed(file);
    if (file)
        file_put(file, 0);
    return error;
}

/* The kernel lets anyone's chown(-1, -1) through, although it clears setuid and setgid. */
static bool may_chown_without_ids(fuse_req_t req, const struct target *target)
{
    struct stat st;

    return caller_check_owner(req, target) == 0 ||
           (fstat(target->inode.fd, &st) == 0 && !(st.st_mode & SET_ID));
}

static int set_mode(const struct target *target, mode_t mode)
{
    stat_overlay_lock_for_change(target->inode.key);
    int error = io_result(chmod(io_link(target->inode.fd).path, mode));
    stat_overlay_unlock_after_change(target->inode.key);
    return error;
}

static int set_size(fuse_req_t req, const struct target *target, off_t size,
                    const struct fuse_file_info *info)
{
    struct file *file = info ? handle_of(info)->file : NULL;
    int error = info && handle_of(info)->append_only ? -EPERM : killpriv_clear_set_id(req, target);

    if (error || (!info && (error = target_get_file(target, FILE_WRITE, &file))))
        return error;
    error = file_truncate(file, (uint64_t)size);
    if (!info)
        file_put(file, FILE_WRITE);
    return error;
}

static struct timespec choose_time(struct timespec given, bool set, bool now)
{
    if (!set)
        return (struct timespec){.tv_nsec = UTIME_OMIT};
    return now ? (struct timespec){.tv_nsec = UTIME_NOW} : given;
}

static int set_times(const struct target *target, const struct stat *wanted, int fields)
{
    const struct timespec times[2] = {
        choose_time(wanted->st_atim, fields & FUSE_SET_ATTR_ATIME,
                    fields & FUSE_SET_ATTR_ATIME_NOW),
        choose_time(wanted->st_mtim, fields & FUSE_SET_ATTR_MTIME,
                    fields & FUSE_SET_ATTR_MTIME_NOW),
    };
    struct file *file;
    int error;

    if (S_ISREG(target->node->type) && (fields & FUSE_SET_ATTR_MTIME)) {
        error = target_try_file(target, 0, &file);
        if (!error) {
            error = file_set_times(file, times);
            /* An append-only file can be touched, though its record cannot follow. */
            bool past_cache = error == -EPERM && filesystem_locks_attributes(target->inode.fd) &&
                              !file_has_known_damage(file);
            file_put(file, 0);
            if (!past_cache)
                return error;
        }
        /* After a passing failure, a new mtime would make damage look like an outside edit. */
        if (error != -EACCES && error != -EPERM && !target_is_refusal(error))
            return error;
    }
    stat_overlay_lock_for_change(target->inode.key);
    error = io_result(utimensat(AT_FDCWD, io_link(target->inode.fd).path, times, 0));
    stat_overlay_unlock_after_change(target->inode.key);
    return error;
}

void setattr_apply(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int fields,
                   struct fuse_file_info *info)
{
    struct target target;
    int error = target_open(&target, fs_of(req), id);

    if (error) {
        fuse_reply_err(req, -error);
        return;
    }
    /* Truncating sets mtime by itself, even where only the owner could set it apart. */
    if ((fields & FUSE_SET_ATTR_SIZE) && (fields & FUSE_SET_ATTR_MTIME_NOW))
        fields &= ~FUSE_SET_ATTR_MTIME;

    /* The owner comes before the mode, which it may alter. chown(-1, -1) names no field. */
    if ((fields & OWNER_FIELDS) || (!fields && may_chown_without_ids(req, &target)))
        error = set_owner(&target, wanted, fields);
    if (!error && (fields & FUSE_SET_ATTR_MODE))
        error = set_mode(&target, wanted->st_mode);
    if (!error && (fields & FUSE_SET_ATTR_SIZE))
        error = set_size(req, &target, wanted->st_size, info);
    if (!error && (fields & TIME_FIELDS))
        error = set_times(&target, wanted, fields);
    metadata_reply(req, &target, error);
}
