#include "scrub/restore.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "scrub/interrupt.h"
#include "scrub/visit.h"

#define DRAFT_RANDOM_BYTES 6

#define COPY_DIFFERS (-EBADMSG)

struct restore {
    struct scrub_ctx *ctx;
    const struct restoration *asked;
    struct copy_file copy;
    uint8_t *buffer;

    struct folder *folder;
    struct scrub_target *target;
    struct entry_name draft, name; /* as they are in the folder */
    struct inode inode;            /* the draft */
    struct file *cached;           /* the same, unless it is in a mount */
};

/* Returns the bytes read. */
static ssize_t read_copy(struct restore *restore, uint64_t offset)
{
    return interrupt_signal()
               ? -EINTR
               : copy_file_read(&restore->copy, restore->buffer, FILE_IO_MAX_BYTES, offset);
}

/* Before anything is made, so that a copy which will not do leaves no trace. */
static int check_copy(struct restore *restore)
{
    const struct claim *expected = &restore->asked->expected;
    enum digest_alg alg = (enum digest_alg)__builtin_ctz(expected->algs);
    struct digest_stream *stream = digest_stream_new(alg);
    struct digests digests;
    ssize_t got = -ENOMEM;

    for (uint64_t at = 0; stream && (got = read_copy(restore, at)) > 0; at += (uint64_t)got)
        digest_stream_update(stream, restore->buffer, (size_t)got);
    if (!got)
        digest_stream_peek(stream, &digests);
    digest_stream_free(stream);
    if (got)
        return (int)got;
    return digests_differ(&digests, &expected->digests, DIGEST_BIT(alg)) ? COPY_DIFFERS : 0;
}

/* A file in the volume may itself be a backing file of it, and its plain copy then looks encrypted.
 */
static int check_copy_either_way(struct restore *restore)
{
    struct copy_file as_it_is = restore->copy;

    if (!copy_file_decrypt(&restore->copy, restore->asked->target))
        return check_copy(restore);

    int error = check_copy(restore);
    if (error != COPY_DIFFERS)
        return error;
    restore->copy = as_it_is;
    return check_copy(restore);
}

static int give_owner_and_mode(int fd, const struct stat *model)
{
    if (geteuid() == 0 && fchownat(fd, "", model->st_uid, model->st_gid, AT_EMPTY_PATH) < 0)
        return io_error();

    /* The digest vouches only for the content, so the copy gets no set-id program past it. */
    mode_t mode = model->st_mode & (S_ISDIR(model->st_mode) ? 07777 : 0777);
    return io_result(chmod(io_link(fd).path, mode));
}

/* The name that a new entry gets in the directory. */
static int prepare_name(const struct restore *restore, int fd, const char *name,
                        struct entry_name *stored)
{
    struct volume *volume = restore->asked->target->volume;
    struct hidden_directory directory;

    if (!volume_shows_names(volume))
        return snprintf(stored->text, sizeof(stored->text), "%s", name) > NAME_MAX ? -ENAMETOOLONG
                                                                                   : 0;

    int error = hidden_directory_load(&directory, volume, fd);
    return error ? error : entry_name_prepare(&directory, volume, name, stored);
}

/* rest is the way from the new directory to the file. The copy's directory is its model. */
static int open_or_make_directory(struct restore *restore, int parent_fd, const char *name,
                                  const char *rest)
{
    const struct repair_source *source = &restore->ctx->worker.copy;
    const char *in_copy = restore->asked->name;
    bool has_model = source->is_tree && strlen(rest) <= strlen(in_copy);
    char *model_name = has_model ? strndup(in_copy, strlen(in_copy) - strlen(rest)) : NULL;
    int model_fd = model_name ? repair_source_find(source, restore->asked->target, model_name) : -1;
    struct stat model;

    has_model = model_fd >= 0 && fstat(model_fd, &model) == 0;
    io_close(model_fd);
    free(model_name);

    /* Unlike an open, this makes the kernel ask a mount whether the name is still there. */
    bool made = mkdirat(parent_fd, name, has_model ? 0700 : 0777) == 0;
    if (!made && errno != EEXIST)
        return io_error();

    int fd = io_result(openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (fd < 0 || !made || !has_model)
        return fd;
    model.st_mode |= S_IRWXU;

    int error = give_owner_and_mode(fd, &model);
    if (error)
        close(fd);
    return error ? error : fd;
}

static int open_or_make_folder(struct restore *restore)
{
    const char *path = restore->asked->path;
    int fd = io_result(fcntl(restore->asked->top_fd, F_DUPFD_CLOEXEC, 0));

    for (const char *slash; fd >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char *name = strndup(path, (size_t)(slash - path));
        struct entry_name stored;
        int parent_fd = fd;

        /* A list may name anything. */
        if (!name || !*name || strcmp(name, "..") == 0 || strcmp(name, VOLUME_META) == 0)
            fd = name ? -EINVAL : -ENOMEM;
        else if (!(fd = prepare_name(restore, parent_fd, name, &stored)))
            fd = open_or_make_directory(restore, parent_fd, stored.text, slash + 1);
        close(parent_fd);
        free(name);
    }
    if (fd < 0 || !(restore->folder = folder_new(fd)))
        return fd < 0 ? fd : -ENOMEM;
    restore->target = visit_locate(restore->ctx, &(struct resolved_path){.folder = restore->folder},
                                   restore->asked->shown, ORIGIN_NAMES);
    return restore->target ? 0 : -ENODEV;
}

static int create_draft(struct restore *restore)
{
    char draft[sizeof(RESTORE_DRAFT_PREFIX) + 2 * DRAFT_RANDOM_BYTES];
    uint8_t random[DRAFT_RANDOM_BYTES];
    struct stat st;

    if (getrandom(random, sizeof(random), 0) < 0)
        return io_error();
    text_hex(stpcpy(draft, RESTORE_DRAFT_PREFIX), random, sizeof(random));

    int error = prepare_name(restore, restore->folder->fd, draft, &restore->draft);
    if (error)
        return error;
    restore->inode.fd = openat(restore->folder->fd, restore->draft.text,
                               O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (restore->inode.fd < 0 || fstat(restore->inode.fd, &st) < 0)
        return io_error();
    restore->inode.key = inode_key_of(&st);
    return restore->target->cache ? file_get(restore->target->cache, restore->inode,
                                             FILE_WRITE | FILE_CREATED, &restore->cached)
                                  : 0;
}

static int write_piece(struct restore *restore, size_t length, uint64_t offset)
{
    if (!restore->cached)
        return io_write_at(restore->inode.fd, restore->buffer, length, offset, NULL);

    ssize_t written = file_write(restore->cached, restore->buffer, length, offset, NULL);
    return written < 0 ? (int)written : (size_t)written < length ? -ENOSPC : 0;
}

static int finish_content(struct restore *restore, uint64_t size)
{
    const struct timespec *mtime = restore->asked->mtime;
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, mtime ? *mtime : restore->copy.st.st_mtim};
    struct file *file = restore->cached;
    int fd = restore->inode.fd;

    if (!file)
        return ftruncate(fd, (off_t)size) < 0 || futimens(fd, times) < 0 || fsync(fd) < 0
                   ? io_error()
                   : 0;

    struct sync_cursor cursor = file_sync_cursor(file);
    int error = file_truncate(file, size);
    if (!error)
        error = file_set_times(file, times);
    return error ? error : file_sync(file, false, &cursor);
}

static int fill_draft(struct restore *restore)
{
    uint64_t at = 0;
    ssize_t got = 0;
    int error = create_draft(restore);

    for (; !error && (got = read_copy(restore, at)) > 0; at += (uint64_t)got)
        if (!io_is_zero(restore->buffer, (size_t)got))
            error = write_piece(restore, (size_t)got, at);
    if (!error)
        error = got < 0 ? (int)got : give_owner_and_mode(restore->inode.fd, &restore->copy.st);
    if (!error && restore->cached)
        file_owner_changed(restore->cached);
    return error ? error : finish_content(restore, at);
}

/* The scan completes digests and parity. Only the second pass is sure to read the disk. */
static int check_draft(struct restore *restore, struct file_result *outcome)
{
    const struct claim *expected = &restore->asked->expected;
    struct pass_request scan = {.goal = PASS_SCAN, .algs = restore->target->algs};
    struct pass_request verify = {
        .goal = PASS_VERIFY, .expected_algs = expected->algs, .expected = expected->digests};
    struct pass_result result;
    struct scrub_file file;
    int error =
        scrub_file_find(&file, restore->target, restore->folder->fd, restore->draft.text, 0);

    if (!error && !(error = scrub_file_attach(&file)) &&
        !(error = scrub_file_pass(&file, &scan, &result)))
        error = scrub_file_pass(&file, &verify, &result);
    scrub_file_close(&file);
    if (error || status_is_damage(result.status))
        return error ? error : COPY_DIFFERS;
    *outcome = (struct file_result){.status = result.status,
                                    .altered = true,
                                    .observed = true,
                                    .observation = observation_of(&verify, &result)};
    outcome->observation.finding.remedy = REMEDY_REPAIRED;
    return 0;
}

static int give_name(struct restore *restore, const char *name)
{
    int fd = restore->folder->fd;
    int error = io_result(renameat2(fd, restore->draft.text, fd, name, RENAME_NOREPLACE));

    /* NFS and mergerfs know no such flag. */
    if (error == -EINVAL && !(error = io_result(linkat(fd, restore->draft.text, fd, name, 0))))
        unlinkat(fd, restore->draft.text, 0);
    if (error)
        return error;

    int directory_fd = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    error = directory_fd < 0 || fsync(directory_fd) < 0 ? io_error() : 0;
    io_close(directory_fd);
    return error;
}

static int put_in_place(struct restore *restore, struct file_result *outcome)
{
    const char *name = restore->name.text, *row_path = restore->asked->row_path;
    int error = open_or_make_folder(restore);

    if (!error)
        error = prepare_name(restore, restore->folder->fd, basename(restore->asked->path),
                             &restore->name);
    if (!error)
        error = fill_draft(restore);
    if (restore->cached)
        file_put(restore->cached, FILE_WRITE | FILE_CREATED);
    if (!error && !(error = check_draft(restore, outcome)))
        error = give_name(restore, name);
    if (error && restore->inode.fd >= 0 &&
        unlinkat(restore->folder->fd, restore->draft.text, 0) == 0 && restore->cached)
        file_unlinked(restore->target->cache, restore->inode);
    if (error)
        return error;

    struct tracked_file *tracked = visit_track(restore->ctx, name);
    struct stat st;
    /* A directory that is made anew has another id, and so its hidden names are others. */
    if (tracked && row_path && strcmp(row_path, tracked->path) != 0)
        tracker_post(tracked->tracker, (struct change){.kind = CHANGE_REENCRYPTED,
                                                       .path = tracked->path,
                                                       .old_path = row_path,
                                                       .began_ns = clock_wall_ns()});
    if (fstat(restore->inode.fd, &st) == 0)
        tracked_found(tracked, restore->inode.fd, &st);
    tracked_end(tracked, outcome);
    return 0;
}

/* Returns why the file is still missing, or NULL. */
static const char *try_restoring(struct restore *restore, struct file_result *outcome)
{
    if (!restore->asked->expected.algs)
        return "its digest was never recorded, so the copy cannot be checked";

    const struct scrub_target *target = restore->asked->target;
    int error = restore->buffer ? copy_file_open(&restore->copy, &restore->ctx->worker.copy, target,
                                                 restore->asked->name)
                                : -ENOMEM;
    if (error == -ENOENT || error == -ENOTDIR)
        return "the copy has no such file";
    if (!error)
        error = check_copy_either_way(restore);
    if (!error && restore->ctx->plan->dry_run)
        outcome->altered = true;
    else if (!error)
        error = put_in_place(restore, outcome);
    if (error == COPY_DIFFERS)
        return "the copy has another digest; it is damaged, another version, or ciphertext of "
               "another volume";
    return error ? copy_strerror(error) : NULL;
}

void restore_file(struct scrub_ctx *ctx, const struct restoration *restoration)
{
    struct restore restore = {.ctx = ctx,
                              .asked = restoration,
                              .copy.fd = -1,
                              .buffer = malloc(FILE_IO_MAX_BYTES),
                              .inode.fd = -1};
    struct file_result outcome = {.status = STATUS_MISSING};
    const char *problem = try_restoring(&restore, &outcome);

    if (problem) {
        log_error("cannot restore %s from %s: %s", restoration->shown, ctx->plan->copy, problem);
        outcome = (struct file_result){.status = STATUS_MISSING};
    }
    scrub_worker_report(&ctx->worker, restoration->shown, outcome);
    io_close(restore.inode.fd);
    io_close(restore.copy.fd);
    folder_drop(restore.folder);
    free(restore.buffer);
}
