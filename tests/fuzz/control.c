/*
 * Messages of the control protocol. What a decoder accepts must encode to the same bytes, unless it
 * names algorithms that this build lacks, or has bytes after the end of a string.
 *
 * Most of a valid message is zeros, which random bytes never are. So the input is a list of edits
 * to a blank message: two bytes of offset, and one of value.
 */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "control/catalog_access.h"
#include "control/codec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void try_frozen(const union wire_message *message)
{
    struct wire_status first, second;
    struct control_status status;
    char path[PATH_MAX];

    if (wire_decode_damaged(&message->damaged, path) == 0)
        require(strcmp(path, message->damaged.path) == 0);
    if (wire_decode_status(&message->status, &status) != 0)
        return;
    require(status.batcher.backend < BACKENDS && !(status.algs & ~DIGEST_ALL));
    wire_encode_status(&first, &status);
    require(wire_decode_status(&first, &status) == 0);
    wire_encode_status(&second, &status);
    require(memcmp(&first, &second, sizeof(first)) == 0);
}

static void try_pass(const struct wire_pass *wire)
{
    struct pass_request request;
    struct pass_result result;
    struct wire_pass again;

    if (wire_decode_pass_request(wire, &request) == 0) {
        wire_encode_pass_request(&again, &request);
        require(memcmp(wire, &again, sizeof(again)) == 0);
    }
    if (wire_decode_pass_result(wire, &result) == 0) {
        wire_encode_pass_result(&again, &result);
        require(result.algs != wire->result.digests.algs ||
                memcmp(wire, &again, sizeof(again)) == 0);
    }
}

static void try_repair(const union wire_message *message)
{
    struct repair_request request;
    struct repair_outcome outcome;
    struct repair_piece piece;
    union wire_message again;

    if (wire_decode_repair_begin(&message->repair_begin, &request) == 0) {
        wire_encode_repair_begin(&again.repair_begin, &request);
        require(memcmp(&message->repair_begin, &again.repair_begin, sizeof(again.repair_begin)) ==
                0);
    }
    if (wire_decode_repair_feed(&message->repair_feed, &piece) == 0) {
        wire_encode_repair_feed(&again.repair_feed, piece);
        require(memcmp(&message->repair_feed, &again.repair_feed, sizeof(again.repair_feed)) == 0);
    }
    if (wire_decode_repair_end(&message->repair_end, &outcome) == 0) {
        wire_encode_repair_end(&again.repair_end, &outcome);
        require(memcmp(&message->repair_end, &again.repair_end, sizeof(again.repair_end)) == 0);
    }
}

static void try_config(const union wire_message *message)
{
    struct config_warnings warnings;
    struct config_change change;
    struct config config;
    union wire_message again;

    if (wire_decode_config_query(&message->config_get) == 0) {
        wire_encode_config_query(&again.config_get);
        require(memcmp(&message->config_get, &again.config_get, sizeof(again.config_get)) == 0);
    }
    if (wire_decode_config(&message->config_get, &config, &warnings) == 0) {
        wire_encode_config(&again.config_get, &config, &warnings);
        require(memcmp(&message->config_get, &again.config_get,
                       offsetof(struct wire_config_get, warnings)) == 0);
    }
    if (wire_decode_config_change(&message->config_set, &change) != 0)
        return;
    /* What the daemon takes from a request, it must be able to read back from the file. */
    for (enum config_key key = 0; key < CONFIG_KEYS; key++)
        if (change.keys & CONFIG_KEY_BIT(key))
            require(
                config_parse_value(&change, key, config_format_value(&change.values, key).text));
    wire_encode_config_change(&again.config_set, &change);
    require(memcmp(&message->config_set, &again.config_set, sizeof(again.config_set)) == 0);
}

static void try_csums(const struct wire_csums *wire)
{
    struct block_csums csums;
    struct wire_csums again;
    uint64_t from;

    if (wire_decode_csums_query(wire, &from) == 0) {
        wire_encode_csums_query(&again, from);
        require(memcmp(wire, &again, sizeof(again)) == 0);
    }
    if (wire_decode_csums(wire, &csums) == 0) {
        wire_encode_csums(&again, &csums);
        require(memcmp(wire, &again, sizeof(again)) == 0);
    }
}

static void try_parity(const struct wire_parity *wire)
{
    struct control_parity parity;
    struct wire_parity again;
    bool hasten;

    if (wire_decode_parity_query(wire, &hasten) == 0) {
        wire_encode_parity_query(&again, hasten);
        require(memcmp(wire, &again, sizeof(again)) == 0);
    }
    if (wire_decode_parity(wire, &parity) == 0) {
        wire_encode_parity(&again, &parity);
        require(memcmp(wire, &again, sizeof(again)) == 0);
    }
}

static void try_catalog(const struct wire_catalog *wire)
{
    struct wire_catalog again = {.header.version = CONTROL_VERSION, .socket = wire->socket};
    bool flush;

    if (wire_decode_catalog_query(wire, &flush) != 0)
        return;
    again.flags = (flush ? WIRE_CATALOG_FLUSH : 0) | (wire->flags & WIRE_CATALOG_SEND_ROOT);
    require(memcmp(wire, &again, sizeof(again)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    union wire_message message;
    uint8_t *bytes = memset(&message, 0, sizeof(message));

    /* Every versioned message starts with its header. */
    message.pass.header.version = CONTROL_VERSION;
    for (size_t at = 0; at + 3 <= length; at += 3)
        bytes[load_le(data + at, 2) % sizeof(message)] = data[at + 2];
    try_frozen(&message);
    try_pass(&message.pass);
    try_repair(&message);
    try_config(&message);
    try_parity(&message.parity);
    try_csums(&message.csums);
    try_catalog(&message.catalog);
    return 0;
}
