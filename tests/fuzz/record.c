/*
 * A version, or 0 for the compact form, then any bytes as a record. What is accepted must survive
 * being written and read.
 */
#include <stdlib.h>
#include <string.h>

#include "store/compact_record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    struct record_entries entries;
    struct record_bytes first, second;
    struct record record;

    if (!length || (data[0] ? record_decode(data[0], data + 1, length - 1, &record, &entries)
                            : compact_record_decode(data + 1, length - 1, &record, &entries)) != 0)
        return 0;
    if (!compact_record_encode(first.bytes, &record, &entries) && !data[0])
        abort();
    if (record_encode(&first, &record, &entries) != 0 ||
        record_decode(RECORD_VERSION, first.bytes, first.length, &record, &entries) != 0 ||
        record_encode(&second, &record, &entries) != 0 || first.length != second.length ||
        memcmp(first.bytes, second.bytes, first.length) != 0)
        abort();
    return 0;
}
