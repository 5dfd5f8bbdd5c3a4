#include "store/shatag.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/record.h"

#define TIME_ATTRIBUTE "user.shatag.ts"

struct tag_value {
    char text[80];
};

static bool read_value(struct inode inode, const char *name, struct tag_value *value)
{
    int length = stat_overlay_get_attribute(inode, name, value->text, sizeof(value->text) - 1);

    value->text[length > 0 ? length : 0] = '\0';
    value->text[strcspn(value->text, "\n")] = '\0';
    return length > 0;
}

/* "SECONDS" or "SECONDS.FRACTION". */
static bool parse_time(const char *text, struct timespec *out)
{
    uint64_t seconds;

    if (!text_decimal(&text, &seconds) || seconds > INT64_MAX)
        return false;
    *out = (struct timespec){.tv_sec = (time_t)seconds};
    text += *text == '.';
    for (long unit_ns = SECOND_NS / 10; isdigit((unsigned char)*text); unit_ns /= 10)
        out->tv_nsec += (*text++ - '0') * unit_ns;
    return !*text;
}

bool shatag_read(struct inode inode, struct timespec mtime, struct digests *out)
{
    size_t bytes = digest_bytes(DIGEST_SHA256);
    struct timespec tagged;
    struct tag_value value;

    if (!read_value(inode, TIME_ATTRIBUTE, &value) || !parse_time(value.text, &tagged))
        return false;
    /* Either may have been cut short: the tag by its writer, the mtime by a copy. */
    if (!record_mtime_matches(tagged, mtime) && !record_mtime_matches(mtime, tagged))
        return false;
    return read_value(inode, SHATAG_DIGEST_ATTRIBUTE, &value) && strlen(value.text) == 2 * bytes &&
           text_unhex(DIGEST_OF(out, DIGEST_SHA256), value.text, bytes);
}

int shatag_remove(struct inode inode)
{
    int error = stat_overlay_remove_attribute(inode, SHATAG_DIGEST_ATTRIBUTE);

    return error ? error : stat_overlay_remove_attribute(inode, TIME_ATTRIBUTE);
}
