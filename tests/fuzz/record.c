/* Any bytes as a record's body. What is accepted must survive being written and read again. */
#include <stdlib.h>
#include <string.h>

#include "store/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    struct record_entries entries;
    struct record_body first, second;
    struct record record;

    if (record_decode(data, length, &record, &entries) != 0)
        return 0;
    record_encode(&first, &record, record.external ? NULL : &entries);
    if (record_decode(first.bytes, first.length, &record, &entries) != 0)
        abort();
    record_encode(&second, &record, record.external ? NULL : &entries);
    if (first.length != second.length || memcmp(first.bytes, second.bytes, first.length) != 0)
        abort();
    return 0;
}
