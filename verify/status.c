#include "verify/status.h"

#include <inttypes.h>
#include <stdio.h>

const char *status_name(enum status status)
{
    static const char *const names[STATUSES] = {
        [STATUS_OK] = "ok",
        [STATUS_CORRUPT] = "corrupt",
        [STATUS_UNREADABLE] = "unreadable",
        [STATUS_MISSING] = "missing",
        [STATUS_CHANGED] = "changed",
        [STATUS_NEW] = "new",
        [STATUS_UNVERIFIED] = "unverified",
        [STATUS_UNPROTECTED] = "unprotected",
        [STATUS_HEALED] = "healed",
    };

    return names[status];
}

void damage_format(struct damage_text *out, const struct ranges *damage)
{
    char *at = out->text;

    *at = '\0';
    for (unsigned i = 0; i < damage->count; i++)
        at += sprintf(at, "%s%" PRIu64 "-%" PRIu64, i ? "," : "", damage->at[i].start,
                      damage->at[i].end - 1);
}
