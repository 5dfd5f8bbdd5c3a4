#include "scrub/survey.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "scrub/inspector.h"
#include "scrub/interrupt.h"
#include "scrub/names.h"
#include "scrub/place.h"
#include "scrub/sweep.h"

#define SORTING_BYTES (32 * MIB)

enum origin {
    ORIGIN_OPERAND,
    ORIGIN_NAMES, /* --files-from */
    ORIGIN_LIST,
};

/* What is known about the directory of the last path, which the next one is likely to share. */
struct whereabouts {
    struct folder *folder;
    struct site *site; /* NULL if its files are to be left alone */
    bool foreign;
};

struct survey {
    const struct plan *plan;
    struct inspector inspector;
    struct sites sites;
    struct walker walker;
    struct place_finder finder;
    struct whereabouts last;
    uint64_t errors; /* logged here, and not findings */

    /* The one directory that names are relative to, for the tasks that have one. */
    struct folder *anchor;
    struct inode_key anchor_key;
    char *shown_base; /* what is shown before such a name */

    bool list_done; /* a walk leaves out the listed files */
};

static bool is_stopped(const struct survey *survey)
{
    return interrupt_signal() || survey->sites.broken;
}

static unsigned site_flags(const struct plan *plan)
{
    if (plan->task == TASK_COMPARE || plan->task == TASK_LIST)
        return SITE_OPTIONAL;
    return plan->task == TASK_VERIFY ? 0 : SITE_WRITE;
}

static void drain(struct survey *survey)
{
    if (survey->inspector.pool)
        pool_drain(survey->inspector.pool);
}

static void walk_file(struct walker *walker, void *state, struct folder *folder,
                      struct tree_path path)
{
    struct survey *survey = CONTAINER_OF(walker, struct survey, walker);
    const struct checklist *list = survey->plan->list;
    struct candidate candidate = {
        .site = state,
        .folder = folder,
        .name = basename(path.text),
        .path = path,
        .expectation = list ? checklist_find(list, tree_path_relative(path)) : EXPECTATION_NONE,
    };

    if (!survey->list_done || !candidate.expectation.algs)
        inspector_submit(&survey->inspector, &candidate);
}

static void walk_fail(struct walker *walker, const char *path, int error)
{
    inspector_fail(&CONTAINER_OF(walker, struct survey, walker)->inspector, path, false, error);
}

static bool walk_enter(struct walker *walker, void **state, int fd)
{
    struct survey *survey = CONTAINER_OF(walker, struct survey, walker);
    struct site *site = *state;

    /* In a mount or under encryption, what looks like a root is only some of the files. */
    if (site->kind == SITE_MOUNT || site->volume->key || !volume_is_root(fd)) {
        site_hold(site);
        return true;
    }
    if (survey->plan->task == TASK_FORGET) {
        log_notice("%s is a volume of its own, and is left as it is", io_path(fd).text);
        return false;
    }
    *state = sites_find(&survey->sites, fd, site_flags(survey->plan));
    return *state != NULL;
}

static void walk_leave(struct walker *walker, void *state)
{
    (void)walker;
    site_drop(state);
}

static void walk_directory(struct survey *survey, struct site *site, int fd, struct tree_path path,
                           enum origin origin)
{
    size_t length = strlen(path.text);
    char *top = text_format("%s%s", path.text, length && path.text[length - 1] != '/' ? "/" : "");
    struct stat st;

    if (!top) {
        inspector_fail(&survey->inspector, path.text, false, -ENOMEM);
        return;
    }
    if (origin == ORIGIN_OPERAND && site->kind == SITE_VOLUME && !survey->plan->filter.count &&
        fstat(fd, &st) == 0 && inode_key_equal(inode_key_of(&st), site->key))
        site->walked = true;
    walk_tree(&survey->walker, site, fd,
              (struct tree_path){top, survey->anchor ? path.base_bytes : strlen(top)});
    free(top);
}

static void forget_whereabouts(struct survey *survey)
{
    folder_drop(survey->last.folder);
    site_drop(survey->last.site);
    survey->last = (struct whereabouts){0};
}

/* Returns the site of a place, which survey->last holds, or NULL if nothing is to be done there. */
static struct site *locate(struct survey *survey, const struct place *place, const char *path,
                           enum origin origin)
{
    const struct plan *plan = survey->plan;
    struct whereabouts *last = &survey->last;
    int fd = place->folder->fd;

    if (last->folder == place->folder)
        return last->site;
    forget_whereabouts(survey);
    last->folder = folder_hold(place->folder);
    if (origin != ORIGIN_LIST && place_is_bookkeeping(fd)) {
        if (origin == ORIGIN_OPERAND)
            log_warning("%s is the bookkeeping of sumfs, and is left out", path);
        return NULL;
    }
    last->foreign = plan->task == TASK_SCAN && origin == ORIGIN_LIST &&
                    !place_is_within(fd, survey->anchor_key);

    unsigned flags = last->foreign ? SITE_OPTIONAL : site_flags(plan);
    if (origin == ORIGIN_OPERAND)
        flags |= SITE_NAMED | (plan->task == TASK_SCAN && !*place->name ? SITE_CREATE : 0);
    struct site *site = sites_find(&survey->sites, fd, flags);
    if (!site)
        return NULL;

    if (site->kind == SITE_BARE && origin != ORIGIN_LIST && !(flags & SITE_OPTIONAL))
        log_error("%s is in no sumfs volume: no %s was found above it. Is the disk mounted? "
                  "`sumfs scan DIR` adopts a directory",
                  path, VOLUME_META);
    else if (inspector_start(&survey->inspector) < 0)
        survey->sites.broken = true;
    else
        return last->site = site;
    survey->errors++;
    site_drop(site);
    return NULL;
}

/* Returns why the task cannot take this kind of file, or 0. */
static int check_kind(const struct plan *plan, mode_t mode, bool listed)
{
    if (S_ISDIR(mode))
        return listed || plan->task == TASK_ACCEPT ? -EISDIR : 0;
    return S_ISREG(mode) ? 0 : FINDING_NOT_REGULAR;
}

/* name is what to open, and candidate has its path and expectation set. */
static void visit(struct survey *survey, const char *name, struct candidate candidate,
                  enum origin origin)
{
    bool listed = origin == ORIGIN_LIST;
    struct place place = {0};
    int error = place_find(&survey->finder, name, origin != ORIGIN_NAMES, &place);

    if (!error)
        error = check_kind(survey->plan, place.mode, listed);
    /* As in a walk, links and devices among the names from `find` are passed over. */
    if (error && !(error == FINDING_NOT_REGULAR && origin == ORIGIN_NAMES))
        inspector_fail(&survey->inspector, candidate.path.text, listed, error);
    if (!error && (candidate.site = locate(survey, &place, name, origin))) {
        candidate.folder = place.folder;
        candidate.name = place.name;
        candidate.foreign = survey->last.foreign;
        if (*place.name)
            inspector_submit(&survey->inspector, &candidate);
        else
            walk_directory(survey, candidate.site, place.folder->fd, candidate.path, origin);
    }
    folder_drop(place.folder);
}

static void visit_name(struct survey *survey, const char *name, struct expectation expectation)
{
    const char *base = survey->shown_base && *name != '/' ? survey->shown_base : "";
    char *shown = text_format("%s%s", base, survey->anchor && strcmp(name, ".") == 0 ? "" : name);
    struct candidate candidate = {.path = {shown, strlen(base)}, .expectation = expectation};

    if (!shown)
        inspector_fail(&survey->inspector, name, false, -ENOMEM);
    else if (!is_stopped(survey) && !filter_excludes(&survey->plan->filter, candidate.path))
        visit(survey, name, candidate, expectation.algs ? ORIGIN_LIST : ORIGIN_NAMES);
    free(shown);
}

static void take_name(void *context, char *name)
{
    struct survey *survey = context;
    const struct checklist *list = survey->plan->list;

    if (list || survey->anchor)
        names_tidy(name);
    visit_name(survey, name, list ? checklist_find(list, name) : EXPECTATION_NONE);
}

static void visit_list(struct survey *survey, const struct checklist *list)
{
    struct expectation expectation;

    for (size_t i = 0; i < checklist_count(list) && !is_stopped(survey); i++) {
        char *name = checklist_get(list, i, &expectation);

        if (name)
            visit_name(survey, name, expectation);
        else
            inspector_fail(&survey->inspector, "the manifest", false, -ENOMEM);
        free(name);
    }
    /* Whatever differs from the list must be known before its other names are recorded. */
    drain(survey);
    survey->list_done = true;
}

static void visit_operand(struct survey *survey, const char *path)
{
    struct candidate candidate = {.path = {path, (size_t)(basename(path) - path)},
                                  .expectation = EXPECTATION_NONE};

    if (!is_stopped(survey) && (!*basename(path) || strcmp(basename(path), ".") == 0 ||
                                !filter_excludes_last(&survey->plan->filter, candidate.path)))
        visit(survey, path, candidate, ORIGIN_OPERAND);
}

static void visit_names_or_list(struct survey *survey)
{
    const struct plan *plan = survey->plan;

    if (plan->files_from)
        survey->errors += names_read(plan->files_from, take_name, survey) < 0;
    else if (plan->list)
        visit_list(survey, plan->list);
}

static bool may_forget(struct survey *survey, const struct site *site, const char *path)
{
    if (site->kind == SITE_MOUNT)
        log_error("%s is mounted; unmount it, and name its backing directory", path);
    else if (!inode_key_equal(site->key, survey->anchor_key))
        log_error("%s is not a volume's root; that is %s", path, site->volume->path);
    else
        return true;
    survey->errors++;
    return false;
}

/* For the tasks that work on one directory, with every name relative to it. */
static void visit_anchor(struct survey *survey, const struct place *place, const char *path)
{
    const struct plan *plan = survey->plan;
    bool relative = plan->list || plan->task == TASK_LIST;
    bool slashed = path[strlen(path) - 1] == '/';
    struct site *site = locate(survey, place, path, ORIGIN_OPERAND);
    int fd = place->folder->fd;
    struct stat st;

    if (!site)
        return;
    survey->shown_base = relative ? strdup("") : text_format("%s%s", path, slashed ? "" : "/");
    if (!survey->shown_base || fstat(fd, &st) < 0) {
        inspector_fail(&survey->inspector, path, false, io_error());
        return;
    }
    survey->anchor = place->folder;
    survey->anchor_key = inode_key_of(&st);
    if (plan->task == TASK_FORGET && !may_forget(survey, site, path))
        return;

    site_hold(site);
    place_finder_clear(&survey->finder);
    survey->finder.base_fd = fd;
    visit_names_or_list(survey);
    if (!plan->files_from && !is_stopped(survey))
        walk_directory(survey, site, fd,
                       (struct tree_path){survey->shown_base, strlen(survey->shown_base)},
                       ORIGIN_OPERAND);
    site_drop(site);
}

static void visit_sole_operand(struct survey *survey, const char *path)
{
    const struct plan *plan = survey->plan;
    const struct repair_source *copy = &survey->inspector.copy;
    struct place place = {0};
    int error = place_find(&survey->finder, path, true, &place);

    if (error)
        inspector_fail(&survey->inspector, path, false, error);
    else if (*place.name && plan->task == TASK_REPAIR && !plan->files_from)
        visit_operand(survey, path);
    else if (*place.name)
        inspector_fail(&survey->inspector, path, false, -ENOTDIR);
    else if (plan->task == TASK_REPAIR && !copy->is_tree)
        inspector_fail(&survey->inspector, copy->path, false, -ENOTDIR);
    else
        visit_anchor(survey, &place, path);
    folder_drop(place.folder);
}

static void visit_all(struct survey *survey)
{
    const struct plan *plan = survey->plan;

    /* Files are opened through it, and without it they would all seem to have vanished. */
    if (access("/proc/self/fd", X_OK) < 0) {
        log_errno(io_error(), "/proc must be mounted");
        survey->errors++;
    } else if (plan->task == TASK_REPAIR &&
               repair_source_open(&survey->inspector.copy, plan->copy) < 0) {
        survey->errors++;
    } else if (plan->path_count && (plan->list || plan->task == TASK_LIST ||
                                    plan->task == TASK_REPAIR || plan->task == TASK_FORGET)) {
        visit_sole_operand(survey, plan->paths[0]);
    } else {
        for (size_t i = 0; i < plan->path_count; i++)
            visit_operand(survey, plan->paths[i]);
        visit_names_or_list(survey);
    }
}

static void tidy_up(struct survey *survey)
{
    struct totals totals = findings_totals(&survey->inspector.findings);
    enum task task = survey->plan->task;
    bool flawless = !survey->errors && !survey->sites.failures && !totals.errors &&
                    !totals_show_damage(&totals) && !interrupt_signal();

    list_for_each (link, &survey->sites.all) {
        struct site *site = CONTAINER_OF(link, struct site, link);

        if (!site->walked)
            continue;
        if (task == TASK_SCAN && flawless)
            survey->errors += cache_sync(site->cache) < 0 || sweep_orphans(site->volume) < 0;
        else if (task == TASK_FORGET && flawless)
            survey->errors += sweep_everything(site->volume) < 0;
        else if (task == TASK_FORGET)
            log_error("%s/%s stays, because some records may remain", site->volume->path,
                      VOLUME_META);
    }
}

struct survey *survey_new(const struct plan *plan)
{
    struct survey *survey = malloc(sizeof(*survey));

    if (!survey)
        return NULL;
    *survey = (struct survey){
        .plan = plan,
        .inspector = {.plan = plan, .copy.fd = -1},
        .sites = {.backend = plan->backend, .algs = plan->algs, .passphrase = plan->passphrase},
        .walker = {.filter = &plan->filter,
                   .memory_bytes = SORTING_BYTES,
                   .file = walk_file,
                   .fail = walk_fail,
                   .enter = walk_enter,
                   .leave = walk_leave},
        .finder.base_fd = AT_FDCWD,
    };
    findings_init(&survey->inspector.findings, plan);
    sites_init(&survey->sites);
    return survey;
}

void survey_run(struct survey *survey)
{
    visit_all(survey);
    drain(survey);
    tidy_up(survey);
}

struct totals survey_progress(struct survey *survey)
{
    struct totals totals = findings_totals(&survey->inspector.findings);
    struct pool *pool = survey->inspector.pool;

    if (pool)
        totals.bytes_done = max_u64(totals.bytes_done, pool_progress_bytes(pool));
    return totals;
}

struct totals survey_end(struct survey *survey)
{
    struct totals totals = findings_totals(&survey->inspector.findings);

    pool_close(survey->inspector.pool);
    forget_whereabouts(survey);
    place_finder_clear(&survey->finder);
    sites_close(&survey->sites);
    totals.errors += survey->errors + survey->sites.failures;
    totals.work = survey->sites.work;
    findings_destroy(&survey->inspector.findings);
    io_close(survey->inspector.copy.fd);
    free(survey->shown_base);
    free(survey);
    return totals;
}
