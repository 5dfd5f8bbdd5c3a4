#include <pwd.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/events.h"
#include "cli/query.h"
#include "cli/units.h"

struct history {
    struct query *query;
    uint64_t events;
    /* The last one that was looked up. */
    uid_t uid;
    char *user;
};

static const char *user_name(struct history *history, uid_t uid)
{
    if (!history->user || history->uid != uid) {
        const struct passwd *entry = getpwuid(uid);

        free(history->user);
        history->uid = uid;
        history->user = entry ? text_escape(entry->pw_name, TEXT_NAME) : text_format("%u", uid);
    }
    return history->user ? history->user : "?";
}

/* Leaves hex empty for an event without a digest, and for a sealed one without the key. */
static void digest_of(const struct query *query, const struct catalog_event *event,
                      char hex[DIGEST_HEX_BYTES])
{
    struct digests digests;

    hex[0] = '\0';
    if (stored_digest_get(&event->digest, &query->backing.location, &digests))
        digest_hex(&digests, event->digest.alg, hex);
}

static void print_json(struct history *history, const struct catalog_event *event)
{
    json_t *line = json_pack("{ss so}", "time", units_time(event->time_ns).text, "event",
                             json_name(event->name));
    char hex[DIGEST_HEX_BYTES];

    query_set_path(history->query, line, "path", event->path);
    if (event->old_path)
        query_set_path(history->query, line, "old_path", event->old_path);
    digest_of(history->query, event, hex);
    if (*hex) {
        json_object_set_new(line, "algorithm", json_string(digest_name(event->digest.alg)));
        json_object_set_new(line, "digest", json_string(hex));
    }
    json_object_set_new(line, "command", json_name(event->actor.command));
    json_object_set_new(line, "user", json_name(user_name(history, event->actor.uid)));
    json_set_count(line, "uid", event->actor.uid);
    json_print_line(line);
}

/* Whoever owns the catalogue can have put any bytes in it. */
static void print_word(const char *word)
{
    char *text = text_escape(word, TEXT_NAME);

    fputs(text ? text : "?", stdout);
    free(text);
}

static void print_text(struct history *history, const struct catalog_event *event)
{
    char hex[DIGEST_HEX_BYTES];

    printf("%s ", units_time(event->time_ns).text);
    print_word(event->name);
    putchar(' ');
    if (event->old_path) {
        query_print_path(history->query, event->old_path);
        fputs(" -> ", stdout);
    }
    query_print_path(history->query, event->path);
    digest_of(history->query, event, hex);
    printf(" %s%s%s %s/", *hex ? digest_name(event->digest.alg) : "-", *hex ? ":" : "", hex,
           user_name(history, event->actor.uid));
    print_word(event->actor.command);
    putchar('\n');
}

static void print_event(void *context, const struct catalog_event *found)
{
    struct history *history = context;
    struct scope *scope = &history->query->scope;
    struct catalog_event event = *found;

    if (!scope_may_list(scope, event.path))
        return;
    if (event.old_path && !scope_may_list(scope, event.old_path))
        event.old_path = NULL;
    history->events++;
    (history->query->json ? print_json : print_text)(history, &event);
}

static int answer(struct query *query)
{
    struct history history = {.query = query};
    int64_t since_ns = query->age_ns ? clock_wall_ns() - (int64_t)query->age_ns : INT64_MIN;

    if (!query_open(query))
        return EXIT_ERROR;
    events_each(&query->catalog, query->scope.path, since_ns, print_event, &history);
    free(history.user);
    if (!query_check(query))
        return EXIT_ERROR;
    if (!history.events && !query->scope.exists && !query->age_ns) {
        log_errno(-ENOENT, "%s", query->operand);
        return EXIT_ERROR;
    }
    if (query->json && !query->quiet)
        json_print_line(
            json_pack("{s{sI si}}", "summary", "events", (json_int_t)history.events, "exit", 0));
    return 0;
}

static int run(int argc, char **argv)
{
    return query_run(&command_log, QUERY_LOG, argc, argv, answer);
}

const struct command command_log = {
    .name = "log",
    .usage = "PATH [--since DURATION] [OPTION...]",
    .summary = "Show the history of a file or tree, oldest first",
    .options = "  --since DURATION   only what happened within this time, such as 7d\n"
               "  --json             print one JSON object a line\n" QUERY_OPTIONS_HELP,
    .run = run,
};
