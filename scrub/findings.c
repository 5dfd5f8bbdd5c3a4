#include "scrub/findings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/util.h"

#define HELD_MAX_BYTES (24 * MIB)
/* Beyond this, further files are read once for each link. */
#define TWINS_MAX 65536

/* A file with several links, of which some are still to come. */
struct twins {
    struct map_link link;
    struct timespec mtime; /* tells it from a later file with the same inode number */
    nlink_t unseen;
    bool answered;
    struct finding finding; /* without damage, which is rare enough to be found again */
    struct ticket *waiting;
};

void findings_init(struct findings *findings, const struct plan *plan)
{
    *findings = (struct findings){.plan = plan};
    pthread_mutex_init(&findings->lock, NULL);
    pthread_cond_init(&findings->room, NULL);
    list_init(&findings->tickets);
}

static void free_link(struct map_link *link)
{
    free(link);
}

void findings_destroy(struct findings *findings)
{
    map_clear(&findings->twins, free_link);
    map_clear(&findings->rejected, free_link);
    pthread_cond_destroy(&findings->room);
    pthread_mutex_destroy(&findings->lock);
}

static size_t ticket_bytes(const char *path)
{
    return sizeof(struct ticket) + strlen(path) + 1;
}

static size_t damage_bytes(const struct ticket *ticket)
{
    return ticket->finding.damage ? sizeof(struct ranges) : 0;
}

struct ticket *findings_ticket(struct findings *findings, const char *path)
{
    struct ticket *ticket = calloc(1, ticket_bytes(path));

    pthread_mutex_lock(&findings->lock);
    while (findings->held_bytes > HELD_MAX_BYTES)
        pthread_cond_wait(&findings->room, &findings->lock);
    if (ticket) {
        stpcpy(ticket->path, path);
        list_init(&ticket->link);
        list_append(&findings->tickets, &ticket->link);
        findings->held_bytes += ticket_bytes(path);
    } else {
        log_errno(-ENOMEM, "%s", path);
        findings->totals.errors++;
    }
    pthread_mutex_unlock(&findings->lock);
    return ticket;
}

static void release(struct findings *findings, struct ticket *ticket)
{
    findings->held_bytes -= ticket_bytes(ticket->path) + damage_bytes(ticket);
    list_remove(&ticket->link);
    free(ticket->finding.damage);
    free(ticket);
}

static bool is_news(const struct plan *plan, const struct finding *finding)
{
    if (finding->skipped)
        return false;
    return finding->error || finding->status != STATUS_OK || plan->task == TASK_LIST ||
           (finding->altered && (plan->task == TASK_REPAIR || plan->task == TASK_ACCEPT));
}

static void settle(struct findings *findings, struct ticket *ticket)
{
    const struct finding *finding = &ticket->finding;
    struct totals *totals = &findings->totals;

    totals->bytes_read += ticket->bytes_read;
    totals->bytes_done += ticket->size_bytes;
    if (finding->error) {
        totals->errors++;
    } else if (finding->skipped) {
        totals->skipped++;
    } else {
        totals->files++;
        totals->statuses[finding->status]++;
        totals->altered += finding->altered;
        totals->compared += ticket->listed && finding->status != STATUS_MISSING;
    }
    ticket->done = true;
    findings->held_bytes += damage_bytes(ticket);
    if (!is_news(findings->plan, finding))
        release(findings, ticket);
}

static void report_ready(struct findings *findings)
{
    const struct plan *plan = findings->plan;

    for (struct list *link = findings->tickets.next, *next; link != &findings->tickets;
         link = next) {
        struct ticket *ticket = CONTAINER_OF(link, struct ticket, link);

        if (!ticket->done)
            break;
        next = link->next;
        plan->report(plan->context, ticket->path, &ticket->finding);
        release(findings, ticket);
    }
    pthread_cond_signal(&findings->room);
}

static void settle_alike(struct findings *findings, struct ticket *ticket,
                         const struct finding *model)
{
    ticket->finding = *model;
    if (model->damage && (ticket->finding.damage = malloc(sizeof(*model->damage))))
        *ticket->finding.damage = *model->damage;
    settle(findings, ticket);
}

static void drop_twins(struct findings *findings, struct twins *twins)
{
    map_remove(&findings->twins, &twins->link);
    free(twins);
}

static void answer_twins(struct findings *findings, struct twins *twins,
                         const struct finding *finding)
{
    for (struct ticket *ticket = twins->waiting, *next; ticket; ticket = next) {
        next = ticket->next_twin;
        settle_alike(findings, ticket, finding);
    }
    twins->answered = true;
    twins->finding = *finding;
    if (!twins->unseen || finding->damage || finding->skipped)
        drop_twins(findings, twins);
}

void findings_hand_in(struct findings *findings, struct ticket *ticket)
{
    pthread_mutex_lock(&findings->lock);
    if (ticket->twins)
        answer_twins(findings, ticket->twins, &ticket->finding);
    settle(findings, ticket);
    report_ready(findings);
    pthread_mutex_unlock(&findings->lock);
}

static struct twins *new_twins(struct findings *findings, const struct stat *st)
{
    struct twins *twins = findings->twins.count < TWINS_MAX ? malloc(sizeof(*twins)) : NULL;

    if (!twins)
        return NULL;
    *twins = (struct twins){
        .link.key = inode_key_of(st), .mtime = st->st_mtim, .unseen = st->st_nlink - 1};
    if (map_insert(&findings->twins, &twins->link) == 0)
        return twins;
    free(twins);
    return NULL;
}

bool findings_share(struct findings *findings, struct ticket *ticket, const struct stat *st)
{
    if (st->st_nlink < 2)
        return false;
    pthread_mutex_lock(&findings->lock);

    struct twins *twins = (struct twins *)map_find(&findings->twins, inode_key_of(st));
    bool shared = twins && twins->unseen && twins->mtime.tv_sec == st->st_mtim.tv_sec &&
                  twins->mtime.tv_nsec == st->st_mtim.tv_nsec;
    if (!twins) {
        ticket->twins = new_twins(findings, st);
    } else if (shared && !twins->answered) {
        twins->unseen--;
        ticket->next_twin = twins->waiting;
        twins->waiting = ticket;
    } else if (shared) {
        settle_alike(findings, ticket, &twins->finding);
        if (--twins->unseen == 0)
            drop_twins(findings, twins);
        report_ready(findings);
    }
    pthread_mutex_unlock(&findings->lock);
    return shared;
}

int findings_reject(struct findings *findings, struct inode_key key)
{
    int error = 0;

    pthread_mutex_lock(&findings->lock);
    if (!map_find(&findings->rejected, key)) {
        struct map_link *link = malloc(sizeof(*link));

        if (link)
            *link = (struct map_link){.key = key};
        error = link ? map_insert(&findings->rejected, link) : -ENOMEM;
        if (error)
            free(link);
    }
    pthread_mutex_unlock(&findings->lock);
    return error;
}

bool findings_was_rejected(struct findings *findings, struct inode_key key)
{
    pthread_mutex_lock(&findings->lock);
    bool rejected = map_find(&findings->rejected, key) != NULL;
    pthread_mutex_unlock(&findings->lock);
    return rejected;
}

struct totals findings_totals(struct findings *findings)
{
    pthread_mutex_lock(&findings->lock);
    struct totals totals = findings->totals;
    pthread_mutex_unlock(&findings->lock);
    return totals;
}
