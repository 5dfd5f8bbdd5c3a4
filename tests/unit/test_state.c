/* The state machine of a file in use, held against the transitions at the top of cache/state.h. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/state.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define SIZE 10000
#define MTIME 100
#define SHA1 DIGEST_BIT(DIGEST_SHA1)

static const struct content content = {.inode.fd = -1};
static const struct intents second_block = {.ranges = {1, {{4096, 8192}}}};
static const struct digests digests;
static struct table *table;

/* The machine under test. */
static struct state_machine *machine;
static const struct file_state *state;

static const struct stat *stat_of(time_t mtime, off_t size)
{
    static struct stat st;

    st = (struct stat){.st_mtim.tv_sec = mtime, .st_size = size, .st_nlink = 1};
    return &st;
}

static struct record clean_record(void)
{
    return (struct record){
        .block_shift = 12, .size = SIZE, .mtime = {MTIME, 0}, .whole_algs = SHA1};
}

static struct record open_record(const struct intents *intents)
{
    return (struct record){
        .open = true, .block_shift = 12, .size = SIZE, .mtime = {MTIME, 0}, .intents = *intents};
}

static void start(bool encrypted)
{
    state_machine_free(machine);
    machine = state_machine_new(&content, encrypted);
    assert_non_null(machine);
    state = state_view(machine);
}

static void load(struct record record, time_t mtime, off_t size)
{
    state_set_table(machine, table);
    state_load_record(machine, stat_of(mtime, size), &record);
}

static void start_in(enum record_state wanted)
{
    start(false);
    if (wanted == STATE_NEW)
        state_load_new(machine, stat_of(MTIME, SIZE), 12);
    else if (wanted == STATE_UNCLEAN)
        load(open_record(&second_block), MTIME, SIZE);
    else if (wanted != STATE_UNLOADED)
        load(clean_record(), MTIME + (wanted != STATE_VALID), SIZE + (wanted == STATE_CHANGED));
    assert_int_equal(state->is, wanted);
}

enum event {
    LOAD_NEW,
    LOAD_RECORD,
    SEE_TOUCH,
    SEE_GROWTH,
    OWN_TOUCH,
    FOUND_SAME,
    FOUND_OTHER,
    WRITE,
    MARK_UNCLEAN,
    RECOVER,
    RESTART,
    ADOPT,
    DISCARD,
    EVENTS,
};

static void send(enum event event)
{
    time_t later = state->seen.st_mtim.tv_sec + 1;

    switch (event) {
    case LOAD_NEW:
        state_load_new(machine, stat_of(MTIME, SIZE), 12);
        break;
    case LOAD_RECORD:
        load(clean_record(), MTIME, SIZE);
        break;
    case SEE_TOUCH:
    case SEE_GROWTH:
        state_observe(machine, stat_of(later, state->seen.st_size + (event == SEE_GROWTH)));
        break;
    case OWN_TOUCH:
        state_note_own_change(machine, stat_of(later, state->seen.st_size));
        break;
    case FOUND_SAME:
    case FOUND_OTHER:
        state_compared(machine, event == FOUND_SAME);
        break;
    case WRITE:
        state_note_write(machine, state->size + 1);
        break;
    case MARK_UNCLEAN:
        state_mark_unclean(machine, &second_block, 0);
        break;
    case RECOVER:
        state_recovered(machine, 0);
        break;
    case RESTART:
        state_set_table(machine, table);
        state_restart(machine, 0, 12, true);
        break;
    case ADOPT:
        state_set_table(machine, table);
        state_adopt(machine, SIZE, 0);
        break;
    default:
        state_discard_record(machine);
    }
}

/* The next state from each of UNLOADED, NEW, VALID, UNCLEAN, TOUCHED and CHANGED, or '-'. */
static const char letters[] = "0NVUTC";
static const char *const transitions[EVENTS] = {
    [LOAD_NEW] = "N-----",    [LOAD_RECORD] = "VVVVVV", [SEE_TOUCH] = "-NTUTC",
    [SEE_GROWTH] = "-NCUCC",  [OWN_TOUCH] = "-NVUTC",   [FOUND_SAME] = "----V-",
    [FOUND_OTHER] = "----C-", [WRITE] = "--V---",       [MARK_UNCLEAN] = "--U---",
    [RECOVER] = "---V--",     [RESTART] = "-VVVVV",     [ADOPT] = "-VVVVV",
    [DISCARD] = "-NNNNN",
};

static bool aborts(enum event event)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGABRT, SIG_DFL);
        close(STDERR_FILENO);
        send(event);
        _exit(0);
    }
    return waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
           WTERMSIG(status) == SIGABRT;
}

UNIT_TEST(every_event_in_every_state)
{
    for (enum event event = 0; event < EVENTS; event++)
        for (enum record_state from = STATE_UNLOADED; from <= STATE_CHANGED; from++) {
            char expected = transitions[event][from], actual = '-';

            start_in(from);
            if (!aborts(event)) {
                send(event);
                actual = letters[state->is];
            }
            if (actual != expected)
                fail_msg("event %d in %c gave %c, not %c", event, letters[from], actual, expected);
        }
}

UNIT_TEST(allowed_events_in_any_order_keep_the_invariants)
{
    for (int encrypted = 0; encrypted < 2; encrypted++) {
        start(encrypted);
        for (int step = 0; step < 20000; step++) {
            enum event event = seeded_below(EVENTS);
            uint64_t generation = state->generation;

            if (transitions[event][state->is] == '-')
                continue;
            send(event);
            if (seeded_below(2))
                state_add_digests(machine, SHA1, &digests);
            assert_int_equal(state_broken_invariant(state, encrypted), 0);
            assert_true(state->generation >= generation);
        }
    }
}

UNIT_TEST(each_invariant_can_be_broken)
{
    struct file_state broken[6];

    start_in(STATE_VALID);
    for (size_t i = 0; i < ARRAY_LENGTH(broken); i++)
        memcpy(&broken[i], state, sizeof(*state));
    broken[0].record.intents = second_block;
    broken[1].size = SIZE - 1;
    broken[2].seen.st_mtim.tv_sec++;
    broken[3].record.partial = true;
    broken[4].present_algs = SHA1;
    broken[5].table_state = TABLE_GOOD;
    broken[5].table = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(broken); i++)
        assert_int_equal(state_broken_invariant(&broken[i], false), i + 1);
}

UNIT_TEST(a_file_cut_short_under_its_mtime_keeps_the_recorded_size)
{
    start_in(STATE_VALID);
    state_observe(machine, stat_of(MTIME, 5));
    assert_int_equal(state->is, STATE_VALID);
    assert_int_equal(state->size, SIZE);
}

UNIT_TEST(another_mtime_excuses_nothing_under_encryption)
{
    start(true);
    load(clean_record(), MTIME + 1, 5);
    assert_int_equal(state->is, STATE_VALID);
    assert_int_equal(state->size, SIZE);
}

UNIT_TEST(only_an_endless_intent_frees_the_size_and_only_from_its_start)
{
    const struct intents endless = {.ranges = {1, {{4096, RANGE_ENDLESS}}}};

    start(false);
    load(open_record(&second_block), MTIME + 1, 2 * SIZE);
    assert_int_equal(state->size, SIZE);
    load(open_record(&endless), MTIME + 1, 2 * SIZE);
    assert_int_equal(state->size, 2 * SIZE);
    load(open_record(&endless), MTIME + 1, 5);
    assert_int_equal(state->size, 4096);
}

UNIT_TEST(a_repair_cut_short_knows_the_mtime_to_restore)
{
    start(false);
    load(open_record(&(struct intents){0}), MTIME + 1, SIZE);
    assert_int_equal(state->is, STATE_VALID);
    assert_int_equal(state->rightful_mtime.tv_sec, MTIME);
}

UNIT_TEST(no_digest_outlives_the_content_that_it_describes)
{
    start_in(STATE_VALID);
    send(WRITE);
    assert_int_equal(state->record.whole_algs, 0);

    start_in(STATE_CHANGED);
    state_add_digests(machine, DIGEST_BIT(DIGEST_MD5), &digests);
    assert_int_equal(state->present_algs, DIGEST_BIT(DIGEST_MD5));
    assert_int_equal(state->record.whole_algs, SHA1);
    send(SEE_TOUCH);
    assert_int_equal(state->present_algs, 0);
    send(ADOPT);
    assert_int_equal(state->record.whole_algs, 0);
}

static int make_table(void **unused)
{
    (void)unused;
    table = table_new(&(struct table_params){.keys = &content.keys}, false);
    return table ? 0 : -1;
}

static int free_all(void **unused)
{
    (void)unused;
    state_machine_free(machine);
    table_free(table, false);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_in_every_state),
        cmocka_unit_test(allowed_events_in_any_order_keep_the_invariants),
        cmocka_unit_test(each_invariant_can_be_broken),
        cmocka_unit_test(a_file_cut_short_under_its_mtime_keeps_the_recorded_size),
        cmocka_unit_test(another_mtime_excuses_nothing_under_encryption),
        cmocka_unit_test(only_an_endless_intent_frees_the_size_and_only_from_its_start),
        cmocka_unit_test(a_repair_cut_short_knows_the_mtime_to_restore),
        cmocka_unit_test(no_digest_outlives_the_content_that_it_describes),
    };

    return cmocka_run_group_tests(tests, make_table, free_all);
}
