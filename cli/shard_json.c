#include "cli/shard_json.h"

#include <stdlib.h>

#include "base/text.h"

static const char *const depth_names[] = {
    [DEPTH_RECORD] = "record", [DEPTH_CONTENT] = "content", [DEPTH_DISK] = "disk"};

void shard_json_set_origin(json_t *object, const struct shard_attempt *attempt, uint64_t number)
{
    json_object_set_new(object, "shard",
                        json_pack("{si si ss sI sI}", "number", (int)attempt->shard.number, "count",
                                  (int)attempt->shard.count, "command",
                                  shard_command_name(attempt->command), "started_ns",
                                  (json_int_t)attempt->started_ns, "line", (json_int_t)number));
}

static void set_finding(json_t *object, const struct shard_check *check)
{
    char hex[2 * sizeof(check->digest.bytes) + 1];

    json_object_set_new(object, "read", json_string(depth_names[check->depth]));
    if (check->parity != PARITY_NOT_SEEN)
        json_object_set_new(object, "parity", json_boolean(check->parity == PARITY_PRESENT));
    if (check->accepted)
        json_object_set_new(object, "accepted", json_true());
    if (check->by_record)
        json_object_set_new(object, "by_record", json_true());
    if (!check->digest.length)
        return;
    text_hex(hex, check->digest.bytes, check->digest.length);
    json_object_set_new(object, "algorithm", json_string(digest_name(check->digest.alg)));
    json_object_set_new(object, "digest", json_string(hex));
}

void shard_json_set_check(json_t *object, const struct shard_check *check)
{
    json_t *value = json_object();

    json_set_name(value, "path", check->path);
    json_set_count(value, "size", check->stat.size);
    json_set_count(value, "inode", check->stat.inode);
    json_object_set_new(value, "mtime_ns", json_integer(check->stat.mtime_ns));
    json_object_set_new(value, "ctime_ns", json_integer(check->stat.ctime_ns));
    if (check->damaged_ns)
        json_object_set_new(value, "damaged_ns", json_integer(check->damaged_ns));
    if (check->has_finding)
        set_finding(value, check);
    json_object_set_new(object, "check", value);
}

/* The reverse of json_set_name. Returns NULL if there is no such name. */
static const char *read_path(json_t *object)
{
    const char *hex = json_string_value(json_object_get(object, "path_hex"));

    if (hex) {
        size_t length = strlen(hex) / 2;
        char *bytes = calloc(length + 1, 1);
        bool valid = bytes && text_unhex((uint8_t *)bytes, hex, length) && strlen(bytes) == length;

        json_object_set_new(object, "path", valid ? json_string_nocheck(bytes) : json_null());
        free(bytes);
    }
    return json_string_value(json_object_get(object, "path"));
}

static bool read_attempt(json_t *object, struct shard_attempt *attempt)
{
    json_int_t number, count, started_ns;

    if (json_unpack(object, "{sI sI sI}", "number", &number, "count", &count, "started_ns",
                    &started_ns) < 0)
        return false;
    attempt->shard = (struct shard){(unsigned)number, (unsigned)count};
    attempt->started_ns = started_ns;
    return number >= 1 && number <= count && count <= SHARDS_MAX && started_ns > 0;
}

static bool read_origin(json_t *object, struct shard_line *line)
{
    json_t *shard = json_object_get(object, "shard");
    enum shard_command command = 0;
    json_int_t number;
    const char *name;

    if (json_unpack(shard, "{ss sI}", "command", &name, "line", &number) < 0)
        return false;
    while (command < SHARD_COMMANDS && strcmp(name, shard_command_name(command)) != 0)
        command++;
    line->attempt.command = command;
    line->number = (uint64_t)number;
    return command < SHARD_COMMANDS && number > 0 && read_attempt(shard, &line->attempt);
}

static bool read_summary(json_t *summary, struct shard_line *line)
{
    json_int_t errors, bytes_read, ended_ns;
    int interrupted;

    if (json_unpack(summary, "{sI sI sI sb}", "errors", &errors, "bytes_read", &bytes_read,
                    "ended_ns", &ended_ns, "interrupted", &interrupted) < 0)
        return false;
    line->errors = (uint64_t)errors;
    line->bytes_read = (uint64_t)bytes_read;
    line->ended_ns = ended_ns;
    line->interrupted = interrupted;
    return read_origin(summary, line);
}

static bool read_digest(const char *name, const char *hex, struct stored_digest *digest)
{
    int alg = digest_by_name(name, strlen(name));

    digest->alg = (enum digest_alg)alg;
    digest->length = strlen(hex) / 2;
    return alg >= 0 && digest->length <= sizeof(digest->bytes) &&
           text_unhex(digest->bytes, hex, digest->length);
}

static bool read_check(json_t *object, struct shard_check *check)
{
    json_int_t size, inode, mtime_ns, ctime_ns, damaged_ns = 0;
    const char *depth = NULL, *algorithm = "", *hex = NULL;
    int parity = -1, accepted = 0, by_record = 0;

    if (json_unpack(object, "{sI sI sI sI s?I s?s s?b s?b s?b s?s s?s}", "size", &size, "inode",
                    &inode, "mtime_ns", &mtime_ns, "ctime_ns", &ctime_ns, "damaged_ns", &damaged_ns,
                    "read", &depth, "parity", &parity, "accepted", &accepted, "by_record",
                    &by_record, "algorithm", &algorithm, "digest", &hex) < 0)
        return false;
    *check = (struct shard_check){
        .path = read_path(object),
        .stat = {(uint64_t)size, mtime_ns, (uint64_t)inode, .ctime_ns = ctime_ns},
        .damaged_ns = damaged_ns,
        .has_finding = depth != NULL,
        .parity = parity < 0 ? PARITY_NOT_SEEN
                  : parity   ? PARITY_PRESENT
                             : PARITY_LACKING,
        .accepted = accepted,
        .by_record = by_record,
    };
    while (depth && check->depth <= DEPTH_DISK && strcmp(depth, depth_names[check->depth]) != 0)
        check->depth++;
    return check->path && size >= 0 && check->depth <= DEPTH_DISK &&
           (!hex || read_digest(algorithm, hex, &check->digest));
}

static bool read_file(json_t *object, struct shard_line *line)
{
    const char *status = json_string_value(json_object_get(object, "status"));
    json_t *check = json_object_get(object, "check");

    if (!status || !(line->path = read_path(object)) || !read_origin(object, line))
        return false;
    if (strcmp(status, "error") == 0 || strcmp(status, "undecrypted") == 0)
        return true;
    while (line->status < STATUSES && strcmp(status, status_name(line->status)) != 0)
        line->status++;
    line->has_status = true;
    line->recorded = json_is_true(json_object_get(object, "recorded"));
    /* No shard heals, and none has anything to say of a file that is not there. */
    if (line->status == STATUSES || line->status == STATUS_HEALED)
        return false;
    return !check || (line->status != STATUS_MISSING && read_check(check, &line->check));
}

bool shard_json_read(json_t *object, struct shard_line *line)
{
    json_t *summary = json_object_get(object, "summary");
    json_t *started = json_object_get(object, "started");

    *line = (struct shard_line){0};
    if (started)
        return read_attempt(started, &line->attempt);
    return summary ? read_summary(summary, line) : read_file(object, line);
}
