/* The daemon's side of control/protocol.h. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "control/codec.h"
#include "fs/caller.h"
#include "fs/handle.h"
#include "fs/inode_flags.h"
#include "fs/mount_catalog.h"
#include "fs/operations.h"
#include "fs/page_cache.h"
#include "store/crypto/pages.h"

/* A command of another version may send a request for each of a million files. */
#define VERSION_WARNING_PERIOD_NS (60 * SECOND_NS)

static bool is_root_or_mounter(fuse_req_t req)
{
    return caller_is_root(req) || fuse_req_ctx(req)->uid == fs_of(req)->uid;
}

static int get_status(fuse_req_t req, struct wire_status *wire)
{
    struct fs *fs = fs_of(req);
    struct control_status status = {
        .version = CONTROL_VERSION,
        .pid = getpid(),
        .encrypted = fs->volume->key != NULL,
        .read_only = fs->options.read_only,
        .algs = fs->options.algs,
        .block_bytes = 1U << fs->options.block_shift,
    };
    char first[PATH_MAX];

    if (is_root_or_mounter(req))
        status.damaged_count = cache_damaged(fs->cache, 0, first, sizeof(first));
    batcher_status(fs->batcher, &status.batcher);
    snprintf(status.backing, sizeof(status.backing), "%s", fs->volume->path);
    wire_encode_status(wire, &status);
    return 0;
}

static int get_damaged(fuse_req_t req, struct wire_damaged *damaged)
{
    /* The list names files in directories that others may not be able to read. */
    if (!is_root_or_mounter(req))
        return -EPERM;

    size_t count =
        cache_damaged(fs_of(req)->cache, damaged->index, damaged->path, sizeof(damaged->path));
    return damaged->index < count ? 0 : -ENOENT;
}

static int get_config(fuse_req_t req, struct wire_config_get *wire)
{
    struct config_warnings warnings;
    struct config config;
    int error = wire_decode_config_query(wire);

    if (!error)
        error = config_load(fs_of(req)->volume, &config, &warnings);
    if (!error)
        wire_encode_config(wire, &config, &warnings);
    return error;
}

static int set_config(fuse_req_t req, const struct wire_config_set *wire)
{
    const struct fs *fs = fs_of(req);
    struct config_change change;
    struct stat root;
    int error = wire_decode_config_change(wire, &change);

    if (error)
        return error;
    if (fs->options.read_only)
        return -EROFS;
    if (fstat(fs->volume->root_fd, &root) < 0)
        return io_error();
    if (!is_root_or_mounter(req) && fuse_req_ctx(req)->uid != root.st_uid)
        return -EPERM;
    error = config_store(fs->volume, &change);
    if (!error && (change.keys & CONFIG_KEY_BIT(CONFIG_PARITY))) {
        struct config config = {0};

        config_apply(&config, &change);
        cache_set_parity(fs->cache, &config);
    }
    return error;
}

static int get_parity(fuse_req_t req, struct wire_parity *wire)
{
    const struct fs *fs = fs_of(req);
    struct batcher_status status;
    bool hasten;
    int error = wire_decode_parity_query(wire, &hasten);

    if (error)
        return error;
    batcher_status(fs->batcher, &status);
    wire_encode_parity(wire, &(struct control_parity){cache_parity_backlog(fs->cache, hasten),
                                                      status.gpu_parity_bytes});
    return 0;
}

static int check_file(const struct handle *handle)
{
    if (!handle->file)
        return -EISDIR;
    return handle->readable ? 0 : -EBADF;
}

/* For requests that change what a file is, or what it should be. */
static int check_owner(fuse_req_t req, const struct handle *handle)
{
    return fs_of(req)->options.read_only ? -EROFS : caller_check_owner(req, &handle->target);
}

static void invalidate_pages(const struct target *target)
{
    page_cache_mark_stale(target->node);
    page_cache_invalidate(target->fs, target->node, 0, 0);
}

static int run_pass(fuse_req_t req, const struct handle *handle, struct wire_pass *wire)
{
    struct cancel cancel = request_cancel(req);
    struct pass_result result = {0};
    struct pass_request request;
    int error = wire_decode_pass_request(wire, &request);

    if (error || (error = check_file(handle)))
        return error;

    bool takes_in = request.goal == PASS_ACCEPT || request.goal == PASS_SCAN_CHANGED;
    /* Recording a new file is what gets it past a strict mount. */
    bool admits = request.goal == PASS_SCAN && fs_of(req)->options.strict;
    if ((takes_in || admits || request.goal == PASS_HEAL) && (error = check_owner(req, handle)))
        return error;
    /* Or any reader could have a file called corrupt, with a list of their own making. */
    request.keeps_evidence = request.keeps_evidence && check_owner(req, handle) == 0;
    /* Or a file that was written a moment ago would be called unprotected. */
    if (request.goal != PASS_LIST && request.goal != PASS_QUERY && request.goal != PASS_PEEK &&
        request.goal != PASS_COMPARE)
        file_finish_parity(handle->file, &cancel);
    if ((error = pass_run(handle->file, &request, &cancel, &result)))
        return error;
    if (takes_in && (result.recorded || request.goal == PASS_ACCEPT))
        invalidate_pages(&handle->target);
    wire_encode_pass_result(wire, &result);
    return 0;
}

static int get_csums(const struct handle *handle, struct wire_csums *wire)
{
    struct block_csums csums;
    uint64_t from;
    int error = wire_decode_csums_query(wire, &from);

    if (!error && !(error = check_file(handle)) && !(error = csums_get(handle->file, from, &csums)))
        wire_encode_csums(wire, &csums);
    return error;
}

/* The handle is locked. It need not be open for writing, since damaged files may be 0444. */
static int start_repair(fuse_req_t req, struct handle *handle, const struct repair_request *request)
{
    unsigned flags = request->dry_run ? 0 : FILE_WRITE;
    int error = request->dry_run ? 0 : check_owner(req, handle);
    struct file_repair *repair;

    if (error || (error = target_get_file(&handle->target, flags, &handle->repaired)))
        return error;
    handle->repaired_flags = flags;
    if ((error = file_repair_begin(&repair, handle->repaired, request)))
        file_put(handle->repaired, flags);
    else
        handle->repair = repair;
    return error;
}

/* The handle is locked. Each step is checked, since a descriptor can be handed on. */
static int continue_repair(fuse_req_t req, struct handle *handle)
{
    if (!handle->repair)
        return start_repair(req, handle, &(struct repair_request){0});
    return handle->repaired_flags ? check_owner(req, handle) : 0;
}

/* With a digest of their own choice, an owner could put any program under another group's bit. */
static int check_set_gid(fuse_req_t req, const struct handle *handle)
{
    struct stat st;
    int error = stat_overlay_stat(handle->target.inode, &st);

    return error ? error : (st.st_mode & S_ISGID) && !caller_is_root(req) ? -EPERM : 0;
}

static int begin_repair(fuse_req_t req, struct handle *handle, const struct wire_repair_begin *wire)
{
    struct repair_request request;
    int error = wire_decode_repair_begin(wire, &request);

    if (error || (error = check_file(handle)))
        return error;
    if (request.expected.algs && !request.dry_run && (error = check_set_gid(req, handle)))
        return error;
    pthread_mutex_lock(&handle->lock);
    error = handle->repair ? -EBUSY : start_repair(req, handle, &request);
    pthread_mutex_unlock(&handle->lock);
    return error;
}

static int feed_repair(fuse_req_t req, struct handle *handle, const struct wire_repair_feed *wire)
{
    struct repair_piece piece;
    int error = wire_decode_repair_feed(wire, &piece);

    if (error || (error = check_file(handle)))
        return error;
    pthread_mutex_lock(&handle->lock);
    error = continue_repair(req, handle);
    if (!error)
        error = file_repair_feed(handle->repair, piece.offset, piece.data, piece.length);
    pthread_mutex_unlock(&handle->lock);
    return error;
}

/* A repair that was fed nothing still restores the size. */
static int end_repair(fuse_req_t req, struct handle *handle, struct wire_repair_end *wire)
{
    struct repair_outcome outcome;
    int error = wire_decode_repair_end(wire, &outcome);

    if (!error && (outcome.blocks_written || outcome.right_bytes || outcome.learnt))
        error = -EINVAL;
    if (error || (error = check_file(handle)))
        return error;
    pthread_mutex_lock(&handle->lock);
    error = continue_repair(req, handle);
    bool may_have_changed = !error && handle->repaired_flags;
    if (!error)
        error = handle_end_repair(handle, &outcome);
    pthread_mutex_unlock(&handle->lock);
    if (may_have_changed)
        invalidate_pages(&handle->target);
    wire_encode_repair_end(wire, &outcome);
    return error;
}

/* Nothing says whose file the page is from, so this is only for those who may read them all. */
static int decrypt(fuse_req_t req, struct wire_decrypt *wire)
{
    const struct master_key *key = fs_of(req)->volume->key;
    uint8_t payload[CIPHER_PAYLOAD_BYTES];
    int error = wire_decode_decrypt(wire);

    if (error || !key || !is_root_or_mounter(req))
        return error ? error : key ? -EPERM : -ENOKEY;
    if (!(error = pages_open(key, wire->index, wire->page, payload)))
        memcpy(wire->page, payload, sizeof(payload));
    return error;
}

static int dispatch(fuse_req_t req, struct handle *handle, unsigned command,
                    union wire_message *message)
{
    switch (command) {
    case CONTROL_STATUS:
        return get_status(req, &message->status);
    case CONTROL_DAMAGED:
        return get_damaged(req, &message->damaged);
    case CONTROL_SYNC:
        return cache_sync(fs_of(req)->cache);
    case CONTROL_CONFIG_GET:
        return get_config(req, &message->config_get);
    case CONTROL_CONFIG_SET:
        return set_config(req, &message->config_set);
    case CONTROL_PARITY:
        return get_parity(req, &message->parity);
    case CONTROL_CATALOG:
        /* The catalogue names files in directories that others may not be able to read. */
        return is_root_or_mounter(req)
                   ? mount_catalog_answer(fs_of(req)->options.catalog, handle->target.inode.fd,
                                          &message->catalog)
                   : -EPERM;
    case CONTROL_DECRYPT:
        return decrypt(req, &message->decrypt);
    case CONTROL_PASS:
        return run_pass(req, handle, &message->pass);
    case CONTROL_CSUMS:
        return get_csums(handle, &message->csums);
    case CONTROL_REPAIR_BEGIN:
        return begin_repair(req, handle, &message->repair_begin);
    case CONTROL_REPAIR_FEED:
        return feed_repair(req, handle, &message->repair_feed);
    case CONTROL_REPAIR_END:
        return end_repair(req, handle, &message->repair_end);
    default:
        return -EPROTONOSUPPORT;
    }
}

/* An older command cannot explain the refusal, so the log does. */
static void warn_of_version(struct fs *fs)
{
    uint64_t now_ns = clock_now_ns(), due_ns = fs->version_warning_due_ns;

    if (now_ns >= due_ns && atomic_compare_exchange_strong(&fs->version_warning_due_ns, &due_ns,
                                                           now_ns + VERSION_WARNING_PERIOD_NS))
        log_warning(
            "%s: refused a request from another version of sumfs; this mount speaks "
            "protocol version %u. Use the sumfs that mounted it, or unmount and mount again",
            fs->options.point, CONTROL_VERSION);
}

void ioctl_control(fuse_req_t req, fuse_ino_t id, unsigned command, void *address,
                   struct fuse_file_info *info, unsigned flags, const void *input,
                   size_t input_bytes, size_t output_bytes)
{
    union wire_message message;
    int error = _IOC_TYPE(command) == CONTROL_TYPE ? -EPROTONOSUPPORT : -ENOTTY;

    (void)id;
    (void)address;
    (void)flags;
    if (inode_flags_answer(req, handle_of(info), command, input, input_bytes, output_bytes))
        return;
    /* The kernel takes both sizes from the command's number. */
    if (error != -ENOTTY && input_bytes <= sizeof(message) && output_bytes <= sizeof(message)) {
        memset(&message, 0, sizeof(message));
        if (input_bytes)
            memcpy(&message, input, input_bytes);
        error = dispatch(req, handle_of(info), command, &message);
    }
    if (error == -EPROTONOSUPPORT)
        warn_of_version(fs_of(req));
    if (error)
        fuse_reply_err(req, -error);
    else
        fuse_reply_ioctl(req, 0, &message, output_bytes);
}
