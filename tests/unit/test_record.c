/* The record's encoding, against bytes that are written out here from sumfs-format(5). */
#include <errno.h>

#include "base/text.h"
#include "store/record.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

/* The formatter would put each piece of hex on a line of its own. */
/* clang-format off */

/* Shift 12, 5,000 bytes, an mtime of 7 s and 9 ns, and a file csum of 0x11. */
#define AFTER_FLAGS "0c" "8813000000000000" "0700000000000000" "09000000" "1100000000000000"
#define CLEAN "00" AFTER_FLAGS
#define OPEN "01" AFTER_FLAGS
#define NO_HEAD "00"
#define EMPTY_SLOT "00000000000000000000000000000000"
#define SECOND_BLOCK_ON "0010000000000000" "ffffffffffffffff"
#define ID "000102030405060708090a0b0c0d0e0f"
#define MD5 "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"
#define CSUM "2200000000000000"
#define NO_INTENTS "811000" EMPTY_SLOT
#define TABLE "821000" ID

struct decoded {
    struct record record;
    struct record_entries entries;
};

static int decode_hex(unsigned version, const char *hex, struct decoded *out)
{
    uint8_t bytes[RECORD_MAX_BYTES];

    assert_true(text_unhex(bytes, hex, strlen(hex) / 2));
    return record_decode(version, bytes, strlen(hex) / 2, &out->record, &out->entries);
}

static void assert_encodes_as(const struct decoded *decoded, const char *hex)
{
    char actual[2 * RECORD_MAX_BYTES + 1];
    struct record_bytes encoded;

    assert_int_equal(record_encode(&encoded, &decoded->record, &decoded->entries), 0);
    text_hex(actual, encoded.bytes, encoded.length);
    assert_string_equal(actual, hex);
}

UNIT_TEST(version_2_reads_and_writes_as_documented)
{
    const char *hex = NO_HEAD CLEAN NO_INTENTS "831c00" "010110" CSUM "01" MD5 "411000" MD5;
    struct decoded got;

    assert_int_equal(decode_hex(2, hex, &got), 0);
    assert_false(got.record.open || got.record.partial || got.record.external);
    assert_int_equal(got.record.block_shift, 12);
    assert_int_equal(got.record.size, 5000);
    assert_int_equal(got.record.mtime.tv_sec, 7);
    assert_int_equal(got.record.mtime.tv_nsec, 9);
    assert_int_equal(got.record.file_csum, 0x11);
    assert_int_equal(got.record.whole_algs, DIGEST_BIT(DIGEST_MD5));
    assert_int_equal(DIGEST_OF(&got.record.whole, DIGEST_MD5)[15], 0xff);
    assert_int_equal(got.entries.count, 1);
    assert_int_equal(got.entries.at[0].csum, 0x22);
    assert_int_equal(got.entries.at[0].algs, DIGEST_BIT(DIGEST_MD5));
    assert_encodes_as(&got, hex);
}

UNIT_TEST(version_1_becomes_the_same_record_in_version_2)
{
    struct decoded got;

    assert_int_equal(decode_hex(1, CLEAN "01" EMPTY_SLOT "02" MD5 "01" CSUM "02" MD5, &got), 0);
    assert_encodes_as(&got, NO_HEAD CLEAN NO_INTENTS "831c00" "010110" CSUM "01" MD5 "411000" MD5);
    assert_int_equal(decode_hex(1, "05" AFTER_FLAGS "01" SECOND_BLOCK_ON "00" ID, &got), 0);
    assert_encodes_as(&got, NO_HEAD OPEN "811000" SECOND_BLOCK_ON TABLE);
}

UNIT_TEST(optional_fields_stay_until_the_content_changes)
{
    const char *hex = "04" "300100aa" CLEAN NO_INTENTS TABLE "7f0200bbcc" "5f0100dd";
    struct decoded got;

    assert_int_equal(decode_hex(2, hex, &got), 0);
    assert_encodes_as(&got, hex);
    record_content_changed(&got.record);
    assert_encodes_as(&got, NO_HEAD CLEAN NO_INTENTS TABLE);
}

UNIT_TEST(a_parity_link_outlives_a_change_but_its_stamp_does_not)
{
    const char *hex = "30" "011a00" "05" ID CSUM "01" "021000" "8813000000000000" CSUM
                      CLEAN NO_INTENTS TABLE;
    struct decoded got;

    assert_int_equal(decode_hex(2, hex, &got), 0);
    assert_int_equal(got.record.parity.percent, 5);
    assert_int_equal(got.record.parity.stamp, 0x22);
    assert_true(got.record.parity.on_hold);
    assert_encodes_as(&got, hex);
    record_content_changed(&got.record);
    assert_encodes_as(&got, "1d" "011a00" "05" ID "0000000000000000" "01" CLEAN NO_INTENTS TABLE);
}

UNIT_TEST(what_needs_a_later_sumfs_is_not_called_damaged)
{
    struct decoded got;

    assert_int_equal(decode_hex(3, NO_HEAD CLEAN TABLE, &got), -EPROTONOSUPPORT);
    assert_int_equal(decode_hex(2, NO_HEAD CLEAN TABLE "ff0000", &got), -EPROTONOSUPPORT);
    assert_int_equal(decode_hex(2, NO_HEAD CLEAN "ff0000", &got), -EPROTONOSUPPORT);
    assert_int_equal(decode_hex(2, "03" "ff0000" CLEAN TABLE, &got), -EPROTONOSUPPORT);
}

UNIT_TEST(an_unknown_column_costs_only_its_own_digests)
{
    struct decoded got;

    assert_int_equal(
        decode_hex(2, NO_HEAD CLEAN "832000" "0201107002" CSUM "03" MD5 "abcd", &got), 0);
    assert_int_equal(got.entries.at[0].algs, DIGEST_BIT(DIGEST_MD5));
    assert_int_equal(DIGEST_OF(&got.entries.at[0].strong, DIGEST_MD5)[0], 0xf0);
}

UNIT_TEST(each_rule_is_enforced)
{
    static const char *const broken[] = {
        "",
        "09" "3000",                                       /* the head is cut short */
        "04" "01010005" CLEAN TABLE,                       /* part of a parity link */
        "1d" "011a00" "00" ID CSUM "00" CLEAN TABLE,       /* no parity at all */
        NO_HEAD CLEAN,                                     /* no table */
        NO_HEAD CLEAN TABLE "83010000",                    /* two */
        NO_HEAD CLEAN TABLE TABLE,                         /* a field twice */
        NO_HEAD CLEAN TABLE "41",                          /* part of a field */
        NO_HEAD CLEAN "821100" ID "00",                    /* a long id */
        NO_HEAD CLEAN TABLE "401000" MD5,                  /* a short SHA-1 */
        NO_HEAD "04" AFTER_FLAGS TABLE,                    /* an unknown flag */
        NO_HEAD "02" AFTER_FLAGS TABLE "411000" MD5,       /* a digest of unknown blocks */
        NO_HEAD CLEAN "811000" SECOND_BLOCK_ON TABLE,      /* an intent, though clean */
        NO_HEAD OPEN "811000" "0100000000000000" "ffffffffffffffff" TABLE, /* within a block */
        NO_HEAD OPEN "810100" "00" TABLE,                  /* part of a slot */
        NO_HEAD CLEAN "831c00" "00" CSUM "00" CSUM "00" CSUM "00", /* three entries, two blocks */
        NO_HEAD CLEAN "830a00" "00" CSUM "01",             /* a digest with no column */
        NO_HEAD CLEAN "830300" "010111",                   /* an MD5 of 17 bytes */
        NO_HEAD CLEAN "830500" "0201100110",               /* a column twice */
    };
    struct decoded got;

    assert_int_equal(decode_hex(2, NO_HEAD CLEAN TABLE, &got), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(broken); i++)
        if (decode_hex(2, broken[i], &got) != -EBADMSG)
            fail_msg("case %zu was not called damaged", i);
}

/* clang-format on */

static void fill_largest(struct decoded *out)
{
    *out = (struct decoded){.record = {.block_shift = 12, .size = (uint64_t)1 << 50}};
    seeded_fill(&out->record.whole, sizeof(out->record.whole));
    out->record.whole_algs = DIGEST_ALL;
    while (out->entries.count < RECORD_MAX_ENTRIES && record_has_room(&out->entries)) {
        struct entry *entry = &out->entries.at[out->entries.count++];

        entry->csum = 1 + seeded_below(UINT32_MAX);
        entry->algs = seeded_below(DIGEST_ALL + 1) & DIGEST_STRONG;
        seeded_fill(&entry->strong, sizeof(entry->strong));
    }
    out->entries.count -= !record_has_room(&out->entries);
}

UNIT_TEST(the_largest_records_come_back_whole)
{
    for (int round = 0; round < 100; round++) {
        struct record_bytes encoded;
        struct decoded put, got;

        fill_largest(&put);
        assert_int_equal(record_encode(&encoded, &put.record, &put.entries), 0);
        assert_int_equal(record_decode(2, encoded.bytes, encoded.length, &got.record, &got.entries),
                         0);
        assert_int_equal(digests_differ(&put.record.whole, &got.record.whole, DIGEST_ALL), 0);
        assert_int_equal(got.entries.count, put.entries.count);
        for (unsigned i = 0; i < put.entries.count; i++) {
            const struct entry *a = &put.entries.at[i], *b = &got.entries.at[i];

            assert_true(a->csum == b->csum && a->algs == b->algs);
            assert_int_equal(digests_differ(&a->strong, &b->strong, a->algs), 0);
        }
    }
}

/* A full disk must not refuse the write intent of an overwrite. */
UNIT_TEST(intents_need_no_more_room)
{
    struct record record = {.external = true, .block_shift = 16, .size = 999 * MIB};
    struct record_bytes clean, open;

    assert_int_equal(record_encode(&clean, &record, NULL), 0);
    record.open = true;
    for (uint64_t at = 0; at < record.size; at += 512 * KIB)
        assert_true(intents_add(&record.intents, (struct range){at, at + 256 * KIB},
                                record_region_shift(&record)));
    assert_true(intents_add(&record.intents, (struct range){record.size, RANGE_ENDLESS}, 0));
    assert_int_equal(record_encode(&open, &record, NULL), 0);
    assert_int_equal(open.length, clean.length);
}

UNIT_TEST(an_mtime_may_be_cut_short_but_not_rounded_up)
{
    struct timespec recorded = {5, 123456789};

    assert_true(record_mtime_matches(recorded, (struct timespec){5, 123456700}));
    assert_true(record_mtime_matches(recorded, (struct timespec){5, 123456000}));
    assert_true(record_mtime_matches(recorded, (struct timespec){5, 0}));
    assert_false(record_mtime_matches(recorded, (struct timespec){5, 123457000}));
    assert_false(record_mtime_matches(recorded, (struct timespec){6, 0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_reads_and_writes_as_documented),
        cmocka_unit_test(version_1_becomes_the_same_record_in_version_2),
        cmocka_unit_test(optional_fields_stay_until_the_content_changes),
        cmocka_unit_test(a_parity_link_outlives_a_change_but_its_stamp_does_not),
        cmocka_unit_test(what_needs_a_later_sumfs_is_not_called_damaged),
        cmocka_unit_test(an_unknown_column_costs_only_its_own_digests),
        cmocka_unit_test(each_rule_is_enforced),
        cmocka_unit_test(the_largest_records_come_back_whole),
        cmocka_unit_test(intents_need_no_more_room),
        cmocka_unit_test(an_mtime_may_be_cut_short_but_not_rounded_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
