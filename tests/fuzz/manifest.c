/* Any bytes are read without a fault, and every accepted line survives being written and read. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "manifest/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct manifest_origin origins[] = {
    {.kind = MANIFEST_PLAIN},
    {.kind = MANIFEST_SIDECAR, .label = "md5", .subject = "f"},
    {.kind = MANIFEST_BAG, .label = "md5"},
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_round_trip(const struct manifest_line *line)
{
    enum digest_alg alg = __builtin_ctz(line->algs);
    struct manifest_line again;
    char *text, value[DIGEST_HEX_BYTES];
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    require(stream);
    /* Without a tag, these would be taken for others, or for none. */
    bool needs_tag = DIGEST_BIT(alg) & DIGEST_COMBINING;
    (line->number % 2 ? digest_hex : digest_base64)(&line->digests, alg, value);
    manifest_write(stream, needs_tag ? digest_name(alg) : NULL, line->name, value);
    require(fclose(stream) == 0);

    stream = fmemopen(text, length, "r");
    struct manifest_reader *reader = manifest_reader_new(stream, &origins[0]);
    require(stream && reader);
    /* Escapes can take a name that fitted over the limit, and one can look like a piece's. */
    if (length <= MANIFEST_MAX_LINE_BYTES && !strstr(line->name, " offset ")) {
        require(manifest_read(reader, &again) == 1 && !again.problem);
        require(strcmp(again.name, line->name) == 0 && again.algs == DIGEST_BIT(alg));
        require(!digests_differ(&again.digests, &line->digests, again.algs));
        require(manifest_read(reader, &again) == 0);
    }
    manifest_reader_free(reader);
    fclose(stream);
    free(text);
}

static void check_list(const struct manifest_origin *origin, const uint8_t *data, size_t size)
{
    FILE *stream = fmemopen((void *)data, size, "r");
    struct manifest_reader *reader = manifest_reader_new(stream, origin);
    struct manifest_line line;
    uint64_t number = 0;
    int result;

    require(stream && reader);
    while ((result = manifest_read(reader, &line)) > 0) {
        require(line.number > number);
        number = line.number;
        if (line.problem) {
            require(*line.problem);
            continue;
        }
        require(line.algs && !(line.algs & ~DIGEST_STRONG) && line.size_bytes >= -1);
        require(origin->kind != MANIFEST_BAG || (*line.name != '/' && !strstr(line.name, "/../")));
        check_round_trip(&line);
    }
    require(result == 0 || (line.problem && (line.number > number || result == -ENOTSUP)));
    manifest_reader_free(reader);
    fclose(stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < ARRAY_LENGTH(origins); i++)
        check_list(&origins[i], data, size);
    return 0;
}
