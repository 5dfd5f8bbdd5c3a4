#include "control/codec.h"

#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "store/entry.h"

_Static_assert(DIGEST_ALGS <= WIRE_ALGS && DIGEST_MAX_BYTES <= WIRE_DIGEST_BYTES, "digests fit");
_Static_assert(RANGES_MAX == WIRE_RANGES && PATH_MAX == WIRE_PATH_BYTES, "ranges and paths fit");
_Static_assert(CONFIG_MAX_WARNINGS == WIRE_WARNINGS && CONFIG_TEXT_BYTES == WIRE_WARNING_BYTES,
               "warnings fit");

/* The program's value for each number on the wire. */
static const unsigned backends[] = {
    [WIRE_BACKEND_AUTO] = BACKEND_AUTO,
    [WIRE_BACKEND_CUDA] = BACKEND_CUDA,
    [WIRE_BACKEND_CPU] = BACKEND_CPU,
    [WIRE_BACKEND_XXHASH] = BACKEND_XXHASH,
};

static const unsigned goals[] = {
    [WIRE_GOAL_VERIFY] = PASS_VERIFY,
    [WIRE_GOAL_VERIFY_QUICK] = PASS_VERIFY_QUICK,
    [WIRE_GOAL_COMPARE] = PASS_COMPARE,
    [WIRE_GOAL_LIST] = PASS_LIST,
    [WIRE_GOAL_QUERY] = PASS_QUERY,
    [WIRE_GOAL_SCAN] = PASS_SCAN,
    [WIRE_GOAL_SCAN_CHANGED] = PASS_SCAN_CHANGED,
    [WIRE_GOAL_ACCEPT] = PASS_ACCEPT,
    [WIRE_GOAL_HEAL] = PASS_HEAL,
    [WIRE_GOAL_PROTECT] = PASS_PROTECT,
    [WIRE_GOAL_PEEK] = PASS_PEEK,
};

static const unsigned statuses[] = {
    [WIRE_FILE_OK] = STATUS_OK,
    [WIRE_FILE_CORRUPT] = STATUS_CORRUPT,
    [WIRE_FILE_UNREADABLE] = STATUS_UNREADABLE,
    [WIRE_FILE_MISSING] = STATUS_MISSING,
    [WIRE_FILE_CHANGED] = STATUS_CHANGED,
    [WIRE_FILE_NEW] = STATUS_NEW,
    [WIRE_FILE_UNVERIFIED] = STATUS_UNVERIFIED,
    [WIRE_FILE_UNPROTECTED] = STATUS_UNPROTECTED,
    [WIRE_FILE_HEALED] = STATUS_HEALED,
};

static const unsigned claim_sources[] = {
    [WIRE_CLAIM_NONE] = CLAIM_NONE,       [WIRE_CLAIM_EVIDENCE] = CLAIM_EVIDENCE,
    [WIRE_CLAIM_SHATAG] = CLAIM_SHATAG,   [WIRE_CLAIM_DIGEST_XATTR] = CLAIM_DIGEST_XATTR,
    [WIRE_CLAIM_CATALOG] = CLAIM_CATALOG,
};

_Static_assert(ARRAY_LENGTH(claim_sources) == CLAIM_SOURCES, "each source has a wire number");
_Static_assert(ARRAY_LENGTH(backends) == BACKENDS, "each back end has a wire number");
_Static_assert(ARRAY_LENGTH(goals) == PASS_GOALS, "each goal has a wire number");
_Static_assert(ARRAY_LENGTH(statuses) == STATUSES, "each status has a wire number");

/* A value that is not in the table gets a number that every decoder refuses. */
static uint32_t wire_number(const unsigned *table, size_t count, unsigned value)
{
    for (uint32_t number = 0; number < count; number++)
        if (table[number] == value)
            return number;
    return UINT32_MAX;
}

#define WIRE_NUMBER(table, value) wire_number(table, ARRAY_LENGTH(table), value)
#define IS_TERMINATED(array) (memchr(array, '\0', sizeof(array)) != NULL)
#define COPY_STRING(array, text) snprintf(array, sizeof(array), "%s", text)

static int check_header(const struct wire_header *header)
{
    if (header->version != CONTROL_VERSION)
        return -EPROTONOSUPPORT;
    return header->reserved ? -EINVAL : 0;
}

void wire_encode_status(struct wire_status *wire, const struct control_status *status)
{
    const struct batcher_status *batcher = &status->batcher;

    *wire = (struct wire_status){
        .pid = status->pid,
        .encrypted = status->encrypted,
        .read_only = status->read_only,
        .version = (uint16_t)status->version,
        .algs = status->algs,
        .block_bytes = status->block_bytes,
        .damaged_count = status->damaged_count,
        .backend = WIRE_NUMBER(backends, batcher->backend),
        .queue_depth = batcher->queue_depth,
        .gpu_bytes = batcher->gpu_bytes,
        .cpu_bytes = batcher->cpu_bytes,
        .gpu_cipher_bytes = batcher->gpu_cipher_bytes,
    };
    COPY_STRING(wire->device, batcher->device);
    COPY_STRING(wire->gpu_failure, batcher->failure);
    COPY_STRING(wire->backing, status->backing);
}

int wire_decode_status(const struct wire_status *wire, struct control_status *status)
{
    /* To version 1 the reserved field was padding, whose value the compiler chose. */
    if (wire->pid <= 0 || wire->encrypted > 1 || wire->read_only > 1 ||
        wire->backend >= ARRAY_LENGTH(backends) || (wire->reserved && wire->version) ||
        !IS_TERMINATED(wire->device) || !IS_TERMINATED(wire->gpu_failure) ||
        !IS_TERMINATED(wire->backing))
        return -EINVAL;
    *status = (struct control_status){
        .version = wire->version ? wire->version : 1,
        .pid = wire->pid,
        .encrypted = wire->encrypted,
        .read_only = wire->read_only,
        .algs = wire->algs & DIGEST_ALL,
        .block_bytes = wire->block_bytes,
        .damaged_count = wire->damaged_count,
        .batcher = {.backend = backends[wire->backend],
                    .queue_depth = wire->queue_depth,
                    .gpu_bytes = wire->gpu_bytes,
                    .cpu_bytes = wire->cpu_bytes,
                    .gpu_cipher_bytes = wire->gpu_cipher_bytes},
    };
    COPY_STRING(status->batcher.device, wire->device);
    COPY_STRING(status->batcher.failure, wire->gpu_failure);
    COPY_STRING(status->backing, wire->backing);
    return 0;
}

int wire_decode_damaged(const struct wire_damaged *wire, char path[PATH_MAX])
{
    if (!IS_TERMINATED(wire->path))
        return -EINVAL;
    memcpy(path, wire->path, sizeof(wire->path));
    return 0;
}

/* The message is zeroed. */
static void encode_digests(struct wire_digests *wire, const struct digests *digests, unsigned algs)
{
    wire->algs = algs;
    for (enum digest_alg alg = 0; alg < DIGEST_ALGS; alg++)
        if (algs & DIGEST_BIT(alg))
            memcpy(wire->of[alg], DIGEST_OF(digests, alg), digest_bytes(alg));
}

/* Passes over the values of algorithms that this build lacks. */
static int decode_digests(const struct wire_digests *wire, struct digests *digests)
{
    if (wire->reserved || wire->algs >> WIRE_ALGS)
        return -EINVAL;
    for (unsigned id = 0; id < WIRE_ALGS; id++) {
        size_t used_bytes = 0;

        if (wire->algs & DIGEST_BIT(id) & DIGEST_ALL) {
            used_bytes = digest_bytes(id);
            memcpy(DIGEST_OF(digests, id), wire->of[id], used_bytes);
        } else if (wire->algs & DIGEST_BIT(id)) {
            continue;
        }
        if (!io_is_zero(wire->of[id] + used_bytes, WIRE_DIGEST_BYTES - used_bytes))
            return -EINVAL;
    }
    return 0;
}

void wire_encode_pass_request(struct wire_pass *wire, const struct pass_request *request)
{
    *wire = (struct wire_pass){
        .header.version = CONTROL_VERSION,
        .request = {.goal = WIRE_NUMBER(goals, request->goal),
                    .flags = (request->cached ? WIRE_PASS_CACHED : 0) |
                             (request->keeps_evidence ? WIRE_PASS_KEEPS_EVIDENCE : 0) |
                             (request->may_be_edited ? WIRE_PASS_MAY_BE_EDITED : 0) |
                             (request->trusts_headers ? WIRE_PASS_TRUSTS_HEADERS : 0) |
                             (request->unattended ? WIRE_PASS_UNATTENDED : 0) |
                             (request->reads_disk ? WIRE_PASS_READS_DISK : 0) |
                             (request->needs_csum ? WIRE_PASS_NEEDS_CSUM : 0),
                    .algs = request->algs},
        .bounds = {request->bounds.bytes_per_second,
                   request->bounds.end_ns,
                   request->bounds.size_below,
                   {request->part.start, request->part.end}},
    };
    encode_digests(&wire->request.expected, &request->expected, request->expected_algs);
}

int wire_decode_pass_request(const struct wire_pass *wire, struct pass_request *request)
{
    const struct wire_pass_request *from = &wire->request;
    int error = check_header(&wire->header);

    if (error)
        return error;
    /* An expected digest that was passed over would let a wrong file count as right. */
    if (from->goal >= ARRAY_LENGTH(goals) || (from->flags & ~WIRE_PASS_FLAGS) || from->reserved ||
        ((from->algs | from->expected.algs) & ~DIGEST_ALL) ||
        !io_is_zero(&wire->result, sizeof(wire->result)))
        return -EINVAL;
    *request = (struct pass_request){
        .goal = goals[from->goal],
        .algs = from->algs,
        .expected_algs = from->expected.algs,
        .keeps_evidence = from->flags & WIRE_PASS_KEEPS_EVIDENCE,
        .may_be_edited = from->flags & WIRE_PASS_MAY_BE_EDITED,
        .cached = from->flags & WIRE_PASS_CACHED,
        .trusts_headers = from->flags & WIRE_PASS_TRUSTS_HEADERS,
        .unattended = from->flags & WIRE_PASS_UNATTENDED,
        .reads_disk = from->flags & WIRE_PASS_READS_DISK,
        .needs_csum = from->flags & WIRE_PASS_NEEDS_CSUM,
        .bounds = {wire->bounds.bytes_per_second, wire->bounds.end_ns, wire->bounds.size_below},
        .part = {wire->bounds.part.start, wire->bounds.part.end},
    };
    return decode_digests(&from->expected, &request->expected);
}

void wire_encode_pass_result(struct wire_pass *wire, const struct pass_result *result)
{
    const struct ranges *damage = &result->damage;

    *wire = (struct wire_pass){
        .header.version = CONTROL_VERSION,
        .result = {.status = WIRE_NUMBER(statuses, result->status),
                   .flags = (result->recorded ? WIRE_RESULT_RECORDED : 0) |
                            (result->unexpected ? WIRE_RESULT_UNEXPECTED : 0) |
                            (result->record_damaged ? WIRE_RESULT_RECORD_DAMAGED : 0) |
                            (result->matches_record ? WIRE_RESULT_MATCHES_RECORD : 0) |
                            (result->healed ? WIRE_RESULT_HEALED : 0) |
                            (result->repairable ? WIRE_RESULT_REPAIRABLE : 0) |
                            (result->has_parity ? WIRE_RESULT_HAS_PARITY : 0),
                   .contradicts = WIRE_NUMBER(claim_sources, result->contradicts),
                   .size = result->size,
                   .bytes_read = result->bytes_read,
                   .bytes_left = result->bytes_left,
                   .mtime_seconds = result->mtime.tv_sec,
                   .mtime_nanoseconds = result->mtime.tv_nsec,
                   .file_csum = result->file_csum,
                   .block_shift = result->block_shift,
                   .device = result->key.device,
                   .inode = result->key.number,
                   .number = result->number,
                   .damage_count = damage->count},
    };
    encode_digests(&wire->result.digests, &result->digests, result->algs);
    for (unsigned i = 0; i < damage->count; i++)
        wire->result.damage[i] = (struct wire_range){damage->at[i].start, damage->at[i].end};
}

static int decode_damage(const struct wire_pass_result *wire, struct ranges *damage)
{
    uint32_t count = wire->damage_count;

    if (count > WIRE_RANGES ||
        !io_is_zero(wire->damage + count, (WIRE_RANGES - count) * sizeof(*wire->damage)))
        return -EINVAL;
    for (uint32_t i = 0; i < count; i++) {
        struct wire_range range = wire->damage[i];

        if (range.start >= range.end || (i && range.start < wire->damage[i - 1].end))
            return -EINVAL;
        damage->at[i] = (struct range){range.start, range.end};
    }
    damage->count = count;
    return 0;
}

int wire_decode_pass_result(const struct wire_pass *wire, struct pass_result *result)
{
    const struct wire_pass_result *from = &wire->result;
    int error = check_header(&wire->header);

    if (error)
        return error;
    if (from->status >= ARRAY_LENGTH(statuses) ||
        from->contradicts >= ARRAY_LENGTH(claim_sources) || (from->flags & ~WIRE_RESULT_FLAGS) ||
        from->bytes_left > from->size || from->block_shift > BLOCK_MAX_SHIFT ||
        !io_is_zero(&wire->request, sizeof(wire->request)) ||
        !io_is_zero(&wire->bounds, sizeof(wire->bounds)))
        return -EINVAL;
    *result = (struct pass_result){
        .status = statuses[from->status],
        .recorded = from->flags & WIRE_RESULT_RECORDED,
        .unexpected = from->flags & WIRE_RESULT_UNEXPECTED,
        .contradicts = claim_sources[from->contradicts],
        .matches_record = from->flags & WIRE_RESULT_MATCHES_RECORD,
        .record_damaged = from->flags & WIRE_RESULT_RECORD_DAMAGED,
        .healed = from->flags & WIRE_RESULT_HEALED,
        .repairable = from->flags & WIRE_RESULT_REPAIRABLE,
        .has_parity = from->flags & WIRE_RESULT_HAS_PARITY,
        .algs = from->digests.algs & DIGEST_ALL,
        .size = from->size,
        .bytes_read = from->bytes_read,
        .bytes_left = from->bytes_left,
        .mtime = {from->mtime_seconds, from->mtime_nanoseconds},
        .file_csum = from->file_csum,
        .block_shift = (unsigned)from->block_shift,
        .key = {from->device, from->inode},
        .number = from->number,
    };
    error = decode_digests(&from->digests, &result->digests);
    return error ? error : decode_damage(from, &result->damage);
}

_Static_assert(CSUMS_MAX_BLOCKS == WIRE_CSUMS, "a run of csums fits");

int wire_decode_decrypt(const struct wire_decrypt *wire)
{
    return check_header(&wire->header);
}

void wire_encode_csums_query(struct wire_csums *wire, uint64_t from)
{
    *wire = (struct wire_csums){.header.version = CONTROL_VERSION, .first = from};
}

int wire_decode_csums_query(const struct wire_csums *wire, uint64_t *from)
{
    int error = check_header(&wire->header);

    *from = wire->first;
    if (!error && (wire->count || wire->block_shift || wire->bytes_read ||
                   !io_is_zero(wire->at, sizeof(wire->at))))
        error = -EINVAL;
    return error;
}

void wire_encode_csums(struct wire_csums *wire, const struct block_csums *csums)
{
    *wire = (struct wire_csums){.header.version = CONTROL_VERSION,
                                .first = csums->first,
                                .count = csums->count,
                                .block_shift = csums->block_shift,
                                .bytes_read = csums->bytes_read};
    memcpy(wire->at, csums->at, csums->count * sizeof(*wire->at));
}

int wire_decode_csums(const struct wire_csums *wire, struct block_csums *csums)
{
    int error = check_header(&wire->header);

    if (error)
        return error;
    if (wire->count > WIRE_CSUMS || wire->block_shift < BLOCK_MIN_SHIFT ||
        wire->block_shift > BLOCK_MAX_SHIFT ||
        wire->first > (uint64_t)INT64_MAX >> (wire->block_shift - 1) ||
        !io_is_zero(wire->at + wire->count, (WIRE_CSUMS - wire->count) * sizeof(*wire->at)))
        return -EINVAL;
    *csums = (struct block_csums){wire->first, wire->count, wire->block_shift,
                                  .bytes_read = wire->bytes_read};
    memcpy(csums->at, wire->at, sizeof(wire->at));
    return 0;
}

void wire_encode_repair_begin(struct wire_repair_begin *wire, const struct repair_request *request)
{
    *wire =
        (struct wire_repair_begin){.header.version = CONTROL_VERSION,
                                   .flags = (request->dry_run ? WIRE_REPAIR_DRY_RUN : 0) |
                                            (request->with_parity ? WIRE_REPAIR_WITH_PARITY : 0),
                                   .copy_size = request->copy_size};
    encode_digests(&wire->expected, &request->expected.digests, request->expected.algs);
}

int wire_decode_repair_begin(const struct wire_repair_begin *wire, struct repair_request *request)
{
    int error = check_header(&wire->header);

    if (error)
        return error;
    if ((wire->flags & ~WIRE_REPAIR_FLAGS) || wire->reserved || wire->copy_size > INT64_MAX ||
        (wire->expected.algs & ~DIGEST_ALL))
        return -EINVAL;
    *request = (struct repair_request){.dry_run = wire->flags & WIRE_REPAIR_DRY_RUN,
                                       .with_parity = wire->flags & WIRE_REPAIR_WITH_PARITY,
                                       .expected.algs = wire->expected.algs,
                                       .copy_size = wire->copy_size};
    return decode_digests(&wire->expected, &request->expected.digests);
}

void wire_encode_repair_feed(struct wire_repair_feed *wire, struct repair_piece piece)
{
    *wire = (struct wire_repair_feed){.header.version = CONTROL_VERSION,
                                      .offset = piece.offset,
                                      .length = (uint32_t)piece.length};
    if (piece.length)
        memcpy(wire->data, piece.data, piece.length);
}

int wire_decode_repair_feed(const struct wire_repair_feed *wire, struct repair_piece *piece)
{
    int error = check_header(&wire->header);

    if (error)
        return error;
    if (wire->reserved || wire->length > sizeof(wire->data) ||
        wire->offset > (uint64_t)INT64_MAX - wire->length ||
        !io_is_zero(wire->data + wire->length, sizeof(wire->data) - wire->length))
        return -EINVAL;
    *piece = (struct repair_piece){wire->offset, wire->data, wire->length};
    return 0;
}

void wire_encode_repair_end(struct wire_repair_end *wire, const struct repair_outcome *outcome)
{
    *wire = (struct wire_repair_end){.header.version = CONTROL_VERSION,
                                     .blocks_written = outcome->blocks_written,
                                     .right_bytes = outcome->right_bytes,
                                     .learnt = outcome->learnt};
}

int wire_decode_repair_end(const struct wire_repair_end *wire, struct repair_outcome *outcome)
{
    int error = check_header(&wire->header);

    if (error)
        return error;
    if (wire->learnt > 1 || wire->reserved)
        return -EINVAL;
    *outcome = (struct repair_outcome){wire->blocks_written, wire->right_bytes, wire->learnt};
    return 0;
}

#define WIRE_KEYS_ALL (WIRE_KEY_HASH | WIRE_KEY_BLOCK_SIZE | WIRE_KEY_PARITY)
#define CONFIG_KEYS_ALL (CONFIG_KEY_BIT(CONFIG_KEYS) - 1)

_Static_assert(CONFIG_KEYS == 3, "each setting has a wire field");

static struct wire_settings encode_settings(const struct config *config, unsigned keys)
{
    struct wire_settings wire = {0};

    if (keys & CONFIG_KEY_BIT(CONFIG_HASH)) {
        wire.keys |= WIRE_KEY_HASH;
        wire.alg_count = config->alg_count;
        for (unsigned i = 0; i < config->alg_count; i++)
            wire.algs[i] = (uint8_t)config->algs[i];
    }
    if (keys & CONFIG_KEY_BIT(CONFIG_BLOCK_SIZE)) {
        wire.keys |= WIRE_KEY_BLOCK_SIZE;
        wire.block_bytes = 1U << config->block_shift;
    }
    if (keys & CONFIG_KEY_BIT(CONFIG_PARITY)) {
        wire.keys |= WIRE_KEY_PARITY;
        wire.parity_percent = config->parity_percent;
    }
    return wire;
}

static bool decode_hash(const struct wire_settings *wire, struct config *config)
{
    if (!wire->alg_count || wire->alg_count > WIRE_ALGS)
        return false;
    for (uint32_t i = 0; i < wire->alg_count; i++) {
        unsigned id = wire->algs[i];

        if (id >= WIRE_ALGS || !(DIGEST_BIT(id) & DIGEST_STRONG & ~config_algs(config)))
            return false;
        config->algs[config->alg_count++] = id;
    }
    return true;
}

static int decode_settings(const struct wire_settings *wire, struct config_change *change)
{
    struct config *values = &change->values;

    *change = (struct config_change){0};
    if ((wire->keys & WIRE_KEY_HASH) && decode_hash(wire, values))
        change->keys |= CONFIG_KEY_BIT(CONFIG_HASH);
    for (unsigned shift = BLOCK_MIN_SHIFT; shift <= BLOCK_MAX_SHIFT; shift++)
        if (wire->block_bytes == 1U << shift) {
            values->block_shift = shift;
            change->keys |= CONFIG_KEY_BIT(CONFIG_BLOCK_SIZE);
        }
    if ((wire->keys & WIRE_KEY_PARITY) && wire->parity_percent <= CONFIG_MAX_PARITY_PERCENT) {
        values->parity_percent = wire->parity_percent;
        change->keys |= CONFIG_KEY_BIT(CONFIG_PARITY);
    }

    /* Whatever was not taken above, a bad value or a stray byte, shows as a difference. */
    struct wire_settings taken = encode_settings(values, change->keys);
    return memcmp(wire, &taken, sizeof(taken)) == 0 ? 0 : -EINVAL;
}

void wire_encode_config_query(struct wire_config_get *wire)
{
    *wire = (struct wire_config_get){.header.version = CONTROL_VERSION};
}

int wire_decode_config_query(const struct wire_config_get *wire)
{
    const uint8_t *body = (const uint8_t *)wire + sizeof(wire->header);
    int error = check_header(&wire->header);

    if (error)
        return error;
    return io_is_zero(body, sizeof(*wire) - sizeof(wire->header)) ? 0 : -EINVAL;
}

void wire_encode_config(struct wire_config_get *wire, const struct config *config,
                        const struct config_warnings *warnings)
{
    *wire = (struct wire_config_get){.header.version = CONTROL_VERSION,
                                     .settings = encode_settings(config, CONFIG_KEYS_ALL),
                                     .warning_count = warnings->count};
    for (unsigned i = 0; i < warnings->count; i++)
        COPY_STRING(wire->warnings[i], warnings->at[i].text);
}

int wire_decode_config(const struct wire_config_get *wire, struct config *config,
                       struct config_warnings *warnings)
{
    uint32_t count = wire->warning_count;
    struct config_change change;
    int error = check_header(&wire->header);

    if (error || (error = decode_settings(&wire->settings, &change)))
        return error;
    if (wire->settings.keys != WIRE_KEYS_ALL || wire->reserved || count > WIRE_WARNINGS ||
        !io_is_zero(wire->warnings + count, (WIRE_WARNINGS - count) * sizeof(*wire->warnings)))
        return -EINVAL;
    for (uint32_t i = 0; i < count; i++) {
        if (!IS_TERMINATED(wire->warnings[i]))
            return -EINVAL;
        memcpy(warnings->at[i].text, wire->warnings[i], WIRE_WARNING_BYTES);
    }
    warnings->count = count;
    *config = change.values;
    return 0;
}

void wire_encode_config_change(struct wire_config_set *wire, const struct config_change *change)
{
    *wire = (struct wire_config_set){.header.version = CONTROL_VERSION,
                                     .settings = encode_settings(&change->values, change->keys)};
}

int wire_decode_config_change(const struct wire_config_set *wire, struct config_change *change)
{
    int error = check_header(&wire->header);

    if (error || (error = decode_settings(&wire->settings, change)))
        return error;
    return change->keys ? 0 : -EINVAL;
}

void wire_encode_parity_query(struct wire_parity *wire, bool hasten)
{
    *wire = (struct wire_parity){.header.version = CONTROL_VERSION,
                                 .flags = hasten ? WIRE_PARITY_HASTEN : 0};
}

int wire_decode_parity_query(const struct wire_parity *wire, bool *hasten)
{
    int error = check_header(&wire->header);

    if (error)
        return error;
    if ((wire->flags & ~WIRE_PARITY_HASTEN) || wire->reserved || wire->files_left ||
        wire->bytes_left || wire->gpu_bytes)
        return -EINVAL;
    *hasten = wire->flags & WIRE_PARITY_HASTEN;
    return 0;
}

void wire_encode_parity(struct wire_parity *wire, const struct control_parity *parity)
{
    *wire = (struct wire_parity){.header.version = CONTROL_VERSION,
                                 .files_left = parity->left.files,
                                 .bytes_left = parity->left.bytes,
                                 .gpu_bytes = parity->gpu_bytes};
}

int wire_decode_parity(const struct wire_parity *wire, struct control_parity *parity)
{
    int error = check_header(&wire->header);

    if (error)
        return error;
    if (wire->flags || wire->reserved)
        return -EINVAL;
    *parity = (struct control_parity){{wire->files_left, wire->bytes_left}, wire->gpu_bytes};
    return 0;
}
