#include "cli/config_source.h"

#include "base/io.h"
#include "scrub/scope.h"

int config_source_find(struct config_source *source, const char *path)
{
    struct scope scope;
    int error = scope_open(&scope, path, NULL);

    if (!error)
        error = scrub_locate(scope.folder->fd, false, &source->location);
    /* Settings need no key, so a hidden name is taken on trust. */
    if (!error && !scope.exists &&
        !(source->location.kind == TARGET_VOLUME && volume_hides_names(source->location.fd))) {
        io_close(source->location.fd);
        source->location.fd = -1;
        error = -ENOENT;
    }
    source->named_directory = !error && !*scope.below;
    scope_close(&scope);
    return error;
}

int config_source_read(const struct config_source *source, struct config *config,
                       struct config_warnings *warnings)
{
    const struct scrub_location *location = &source->location;

    *config = config_defaults();
    warnings->count = 0;
    if (location->kind == TARGET_MOUNT)
        return control_get_config(location->fd, config, warnings);
    return location->kind == TARGET_VOLUME ? volume_read_config(location->fd, config, warnings) : 0;
}

void config_source_log(const struct config_source *source, int error,
                       const struct config_warnings *warnings)
{
    const struct scrub_location *location = &source->location;

    if (location->kind == TARGET_MOUNT)
        config_log(location->status.backing, error, warnings);
    else if (error && !warnings->count)
        volume_log_meta_error(io_path(location->fd).text, error);
    else
        config_log(io_path(location->fd).text, error, warnings);
}

int config_source_first_alg(const char *path)
{
    struct config config = config_defaults();
    struct config_warnings warnings;
    struct config_source source;
    int error = 0;

    /* The command goes on to open the path, and reports then whatever is passed over here. */
    if (config_source_find(&source, path) != 0)
        return (int)config.algs[0];
    if (source.location.kind != TARGET_MOUNT) {
        if (config_source_read(&source, &config, &warnings) < 0)
            config = config_defaults();
    } else if (source.location.status.version == CONTROL_VERSION) {
        error = config_source_read(&source, &config, &warnings);
        config_source_log(&source, error, &warnings);
    }
    io_close(source.location.fd);
    return error ? error : (int)config.algs[0];
}
