/* The compact form of a record, against bytes that are written out here from sumfs-format(5). */
#include <errno.h>

#include "base/text.h"
#include "store/compact_record.h"
#include "store/record_xattr.h"
#include "tests/unit/unit.h"

/* The formatter would put each piece of hex on a line of its own. */
/* clang-format off */

/* Shift 12, 1,000 bytes, and an mtime of 1 ns before 1970. */
#define SHAPE "0c" "e80300" "ffffffffffffffff"
#define CSUM "2200000000000000"
#define NONE "0000000000000000"
#define TIME "0500000000000000"
#define ENDLESS "00000000" "ffffffff"
#define SECOND_BLOCK "01000000" "02000000"
#define MD5 "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"
#define WITH_MD5 "02" MD5 "00000000"
#define NO_DIGEST "00" NONE NONE "00000000"
#define CLEAN "04" SHAPE CSUM TIME WITH_MD5

struct decoded {
    struct record record;
    struct record_entries entries;
};

static int decode_hex(const char *hex, struct decoded *out)
{
    uint8_t bytes[2 * COMPACT_RECORD_BYTES];

    assert_true(text_unhex(bytes, hex, strlen(hex) / 2));
    return compact_record_decode(bytes, strlen(hex) / 2, &out->record, &out->entries);
}

static void assert_comes_back(const char *hex, struct decoded *out)
{
    char actual[2 * COMPACT_RECORD_BYTES + 1];
    uint8_t bytes[COMPACT_RECORD_BYTES];

    assert_int_equal(decode_hex(hex, out), 0);
    assert_true(compact_record_encode(bytes, &out->record, &out->entries));
    text_hex(actual, bytes, sizeof(bytes));
    assert_string_equal(actual, hex);
}

UNIT_TEST(a_clean_one_reads_and_writes_as_documented)
{
    struct decoded got;

    assert_comes_back(CLEAN, &got);
    assert_int_equal(got.record.size, 1000);
    assert_int_equal(got.record.mtime.tv_sec, -1);
    assert_int_equal(got.record.mtime.tv_nsec, 999999999);
    assert_int_equal(got.record.file_csum, csum_term(0, 0x22));
    assert_int_equal(got.record.no_evidence_ns, 5);
    assert_int_equal(got.record.whole_algs, DIGEST_BIT(DIGEST_MD5));
    assert_int_equal(got.entries.count, 1);
    assert_int_equal(got.entries.at[0].algs, DIGEST_BIT(DIGEST_MD5));
    assert_int_equal(DIGEST_OF(&got.entries.at[0].strong, DIGEST_MD5)[15], 0xff);
}

UNIT_TEST(the_file_csum_leaves_out_a_block_under_the_intent)
{
    struct decoded got;

    assert_comes_back("01" SHAPE CSUM ENDLESS NO_DIGEST, &got);
    assert_int_equal(got.record.intents.ranges.at[0].end, RANGE_ENDLESS);
    assert_int_equal(got.record.file_csum, 0);
    assert_comes_back("01" SHAPE CSUM SECOND_BLOCK NO_DIGEST, &got);
    assert_int_equal(got.record.intents.ranges.at[0].start, 4096);
    assert_int_equal(got.record.file_csum, csum_term(0, 0x22));
}

UNIT_TEST(each_rule_is_enforced)
{
    static const char *const broken[] = {
        "",
        CLEAN "00",
        "08" SHAPE CSUM TIME WITH_MD5,                     /* an unknown flag */
        "00" "0b" "e80300" NONE CSUM TIME WITH_MD5,        /* a small shift */
        "00" "0c" "011000" NONE CSUM TIME WITH_MD5,        /* two blocks */
        "00" "0c" "000000" NONE CSUM TIME WITH_MD5,        /* a csum of no block */
        "01" SHAPE CSUM "02000000" "01000000" NO_DIGEST,   /* an intent that runs backwards */
        "01" SHAPE CSUM ENDLESS WITH_MD5,                  /* a digest of unknown blocks */
        "02" SHAPE CSUM TIME WITH_MD5,                     /* the same */
        "00" SHAPE CSUM TIME "03" MD5 "00000000",          /* two digests */
        "00" SHAPE CSUM TIME "04" MD5 "00000000",          /* one that is too long */
        "00" SHAPE CSUM TIME "02" MD5 "00000001",          /* bytes after it */
        "04" SHAPE CSUM TIME NO_DIGEST,                    /* none for the block to share */
        "04" SHAPE NONE TIME WITH_MD5,                     /* one for a block of zeros */
    };
    struct decoded got;

    for (size_t i = 0; i < ARRAY_LENGTH(broken); i++)
        if (decode_hex(broken[i], &got) != -EBADMSG)
            fail_msg("case %zu was not called damaged", i);
}

/* clang-format on */

static bool fits(const struct decoded *decoded)
{
    uint8_t bytes[COMPACT_RECORD_BYTES];

    return compact_record_encode(bytes, &decoded->record, &decoded->entries);
}

UNIT_TEST(what_it_cannot_hold_is_refused)
{
    struct decoded cases[8];

    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(decode_hex(CLEAN, &cases[i]), 0);
    cases[0].record.size = 4097;
    cases[1].record.external = true;
    cases[2].record.parity.percent = 5;
    cases[3].record.unknown.body_bytes = 3;
    cases[4].record.mtime.tv_sec = (time_t)1 << 34;
    cases[5].record.file_csum++;
    cases[6].record.whole_algs |= DIGEST_BIT(DIGEST_SHA256);
    DIGEST_OF(&cases[7].entries.at[0].strong, DIGEST_MD5)[0]++;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_false(fits(&cases[i]));
        /* Only digests may go. */
        compact_record_trim(&cases[i].record, &cases[i].entries);
        assert_int_equal(fits(&cases[i]), i >= 6);
        assert_int_equal(cases[i].record.whole_algs, DIGEST_BIT(DIGEST_MD5));
    }
}

UNIT_TEST(evidence_is_ruled_out_only_by_a_ctime_just_after_the_time)
{
    struct record record = {.no_evidence_ns = 7000000000};

    assert_true(record_rules_out_evidence(&record, (struct timespec){7, 0}));
    assert_true(record_rules_out_evidence(&record, (struct timespec){7, 30000000}));
    assert_false(record_rules_out_evidence(&record, (struct timespec){7, 30000001}));
    assert_false(record_rules_out_evidence(&record, (struct timespec){6, 999999999}));
    assert_false(record_rules_out_evidence(&(struct record){0}, (struct timespec){0, 0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_clean_one_reads_and_writes_as_documented),
        cmocka_unit_test(the_file_csum_leaves_out_a_block_under_the_intent),
        cmocka_unit_test(each_rule_is_enforced),
        cmocka_unit_test(what_it_cannot_hold_is_refused),
        cmocka_unit_test(evidence_is_ruled_out_only_by_a_ctime_just_after_the_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
