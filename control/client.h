/*
 * A command's requests to the daemon of a mount, through a descriptor inside it. Each returns 0 or
 * a negative errno, which is -EPROTO for a reply that is malformed.
 */
#ifndef SUMFS_CONTROL_CLIENT_H
#define SUMFS_CONTROL_CLIENT_H

#include "control/codec.h"

/* These three work with a daemon of any version, on any file or directory. */

/* Gives -ENOTTY outside a sumfs mount. */
int control_get_status(int fd, struct control_status *status);
/* Gives -ENOENT past the last one. Only root and the user who mounted may ask. */
int control_get_damaged(int fd, uint64_t index, char path[PATH_MAX]);
int control_sync(int fd);

/* hasten is as for cache_parity_backlog. Gives -EPROTONOSUPPORT for a daemon of another version. */
int control_get_parity(int fd, const struct control_status *status, bool hasten,
                       struct control_parity *parity);

/* Call it before any request below. It logs what to do, and gives -EPROTONOSUPPORT. */
int control_check_version(int fd, const struct control_status *status);

/* As config_load: what the file says now, which need not be what the mount runs with. */
int control_get_config(int fd, struct config *config, struct config_warnings *warnings);

/* As config_store. For root, the user who mounted and the root directory's owner: else -EPERM. */
int control_set_config(int fd, const struct config_change *change);

/* Opens the regular file behind an O_PATH descriptor for the requests below. */
int control_open_file(int path_fd);

/* Makes an ioctl, and returns 0 or a negative errno. It decides what a signal does to the wait. */
typedef int control_ioctl_fn(int fd, unsigned long request, void *argument);

/* As pass_run. Taking in and accepting are for the file's owner and root: else -EPERM. */
int control_pass(int fd, control_ioctl_fn *call, const struct pass_request *request,
                 struct pass_result *result);

/* As csums_get. */
int control_get_csums(int fd, control_ioctl_fn *call, uint64_t from, struct block_csums *csums);

/* As the calls of cache/repair.h, for the file's owner and root, and a dry run for any reader. The
 * end cannot be interrupted. */
int control_repair_begin(int fd, control_ioctl_fn *call, const struct repair_request *request);
int control_repair_feed(int fd, control_ioctl_fn *call, uint64_t offset, const uint8_t *data,
                        size_t length);
int control_repair_end(int fd, struct repair_outcome *outcome);

/* As pages_open, for root and the user who mounted. */
int control_decrypt(int fd, uint64_t index, const uint8_t *page, uint8_t *payload);

#endif
