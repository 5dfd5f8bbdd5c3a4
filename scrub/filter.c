#include "scrub/filter.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* "./cache/" is how a shell completes "cache". */
void filter_add(struct filter *filter, char *glob)
{
    text_tidy_path(glob);

    size_t length = strlen(glob);
    if (length > 1 && glob[length - 1] == '/')
        glob[length - 1] = '\0';
    filter->globs[filter->count++] = glob;
}

bool filter_excludes_last(const struct filter *filter, struct tree_path path)
{
    for (size_t i = 0; i < filter->count; i++) {
        const char *glob = filter->globs[i];

        if (fnmatch(glob, basename(path.text), 0) == 0 ||
            fnmatch(glob, tree_path_relative(path), 0) == 0 || fnmatch(glob, path.text, 0) == 0)
            return true;
    }
    return false;
}

bool filter_excludes(const struct filter *filter, struct tree_path path)
{
    char *text = filter->count ? strdup(path.text) : NULL;
    bool excluded = false;

    if (!text)
        return false;
    for (char *end = text + strlen(text); end && !excluded;
         end = strrchr(text + path.base_bytes, '/')) {
        *end = '\0';
        excluded = strcmp(text, ".") != 0 &&
                   filter_excludes_last(filter, (struct tree_path){text, path.base_bytes});
    }
    free(text);
    return excluded;
}
