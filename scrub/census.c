#include "scrub/census.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "scrub/walk.h"

struct census {
    struct walker walker;
    const struct plan *plan;
    pthread_t thread;
    uint64_t bytes; /* the thread's own until complete */
    atomic_bool complete;
};

static void count(struct census *census, int at_fd, const char *name, int flags)
{
    struct stat st;

    if (fstatat(at_fd, name, &st, flags) == 0 && S_ISREG(st.st_mode))
        census->bytes += (uint64_t)st.st_size;
}

static void count_file(struct walker *walker, void *state, struct folder *folder,
                       struct tree_path path)
{
    (void)walker;
    count(state, folder->fd, basename(path.text), AT_SYMLINK_NOFOLLOW);
}

/* The work itself meets the same error, and reports it. */
static void ignore_failure(struct walker *walker, const char *path, int error)
{
    (void)walker, (void)path, (void)error;
}

static void count_path(struct census *census, const char *path)
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char *top = text_format("%s/", path);

    if (fd >= 0 && top)
        walk_tree(&census->walker, census, fd, (struct tree_path){top, strlen(top)});
    else
        count(census, AT_FDCWD, path, 0);
    free(top);
    io_close(fd);
}

static void count_list(struct census *census, const struct checklist *list)
{
    struct expectation expectation;

    for (size_t i = 0; i < checklist_count(list) && !census->walker.stop; i++) {
        char *name = checklist_get(list, i, &expectation);

        if (name)
            count(census, AT_FDCWD, name, 0);
        free(name);
    }
}

static void *count_all(void *context)
{
    struct census *census = context;
    const struct plan *plan = census->plan;

    if (plan->list && !plan->path_count)
        count_list(census, plan->list);
    for (size_t i = 0; i < plan->path_count && !census->walker.stop; i++)
        count_path(census, plan->paths[i]);
    census->complete = true;
    return NULL;
}

struct census *census_start(const struct plan *plan)
{
    struct census *census = plan->files_from ? NULL : malloc(sizeof(*census));

    if (!census)
        return NULL;
    *census = (struct census){
        .walker = {.filter = &plan->filter, .file = count_file, .fail = ignore_failure},
        .plan = plan,
    };
    if (pthread_create(&census->thread, NULL, count_all, census) == 0)
        return census;
    free(census);
    return NULL;
}

bool census_total(const struct census *census, uint64_t *bytes)
{
    if (!census || !census->complete)
        return false;
    *bytes = census->bytes;
    return true;
}

void census_stop(struct census *census)
{
    if (!census)
        return;
    census->walker.stop = true;
    pthread_join(census->thread, NULL);
    free(census);
}
