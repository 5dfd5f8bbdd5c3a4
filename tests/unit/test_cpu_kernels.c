/* The CPU's own interfaces: digests, streams, GCM in place, and a batch's memory. */
#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "kernels/cpu/blake3_lanes.h"
#include "tests/unit/fixture.h"
#include "tests/unit/oracle.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

/* The portable code, inlined, is the oracle for the library's vector code. */
#define XXH_INLINE_ALL
#define XXH_VECTOR 0
#include <xxhash.h>

UNIT_TEST(names_are_exact)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        assert_int_equal(digest_by_name(digest_name(alg), strlen(digest_name(alg))), alg);
    assert_int_equal(digest_by_name("md5.block.0", 3), DIGEST_MD5);
    assert_int_equal(digest_by_name("sha1", 3), -EINVAL);
    assert_int_equal(digest_by_name("sha12", 5), -EINVAL);
    assert_int_equal(digest_by_name("SHA1", 4), -EINVAL);
}

UNIT_TEST(stored_ids_never_change)
{
    static const char *const names[] = {"sha1",   "md5",    "sha256", "xxh3",
                                        "sha512", "blake3", "crc32c", "crc64nvme"};

    assert_int_equal(ARRAY_LENGTH(names), DIGEST_ALGS);
    for (int id = 0; id < DIGEST_ALGS; id++)
        assert_string_equal(digest_name(id), names[id]);
}

UNIT_TEST(every_row_of_the_table_is_complete)
{
    for (int alg = 0; alg < DIGEST_ALGS; alg++) {
        const struct digest_descriptor *descriptor = digest_describe(alg);
        const char *const *labels = descriptor->labels;

        assert_non_null(descriptor->title);
        if (!(DIGEST_STRONG & DIGEST_BIT(alg))) {
            assert_null(labels[0]);
            continue;
        }
        assert_true(descriptor->cpu_cost > 0 || (DIGEST_BIT(alg) & DIGEST_CRCS));
        assert_int_equal(strlen(descriptor->short_answer), 2 * descriptor->bytes);
        assert_int_equal(strlen(descriptor->long_answer), 2 * descriptor->bytes);
        assert_non_null(labels[0]);
        for (size_t i = 0; i < DIGEST_MAX_LABELS && labels[i]; i++)
            assert_int_equal(digest_by_label(labels[i], strlen(labels[i])), alg);
    }
}

UNIT_TEST(lists_of_algorithms_read_as_prose)
{
    const unsigned md5 = DIGEST_BIT(DIGEST_MD5), two = md5 | DIGEST_BIT(DIGEST_SHA1);
    const unsigned three = two | DIGEST_BIT(DIGEST_XXH3);
    struct digest_list list;

    assert_string_equal(digest_list_names(&list, three, "or"), "sha1, md5 or xxh3");
    assert_string_equal(digest_list_names(&list, two, "and"), "sha1 and md5");
    assert_string_equal(digest_list_names(&list, md5, "and"), "md5");
    assert_string_equal(digest_list_names(&list, 0, "and"), "");
    assert_string_equal(digest_list_titles(&list, three, "and"), "MD5, SHA-1 and XXH3");
}

UNIT_TEST(xxh3_is_printed_as_by_xxhsum)
{
    char hex[DIGEST_HEX_BYTES];
    struct digests digests;

    digests_compute(DIGEST_BIT(DIGEST_XXH3), "", 0, &digests);
    digest_hex(&digests, DIGEST_XXH3, hex);
    assert_string_equal(hex, "2d06800538d394c2");
}

UNIT_TEST(xxh3_at_any_length_alignment_and_seed)
{
    static uint8_t data[70000];

    seeded_fill(data, sizeof(data));
    for (uint64_t i = 0; i < 300; i++) {
        const uint8_t *start = data + seeded_below(64);
        size_t length = seeded_below(1U << seeded_below(17));
        uint64_t seed = i % 2 ? i << 32 | i : 0;

        assert_true(digest_xxh3(start, length, seed) == XXH3_64bits_withSeed(start, length, seed));
    }
}

UNIT_TEST(only_the_named_algorithms_are_touched)
{
    const unsigned algs = DIGEST_BIT(DIGEST_MD5) | DIGEST_BIT(DIGEST_XXH3);
    struct digests before, computed, copied;

    seeded_fill(&before, sizeof(before));
    computed = copied = before;
    digests_compute(algs, "abc", 3, &computed);
    assert_int_equal(digests_differ(&before, &computed, DIGEST_ALL), algs);
    assert_int_equal(digests_differ(&before, &computed, DIGEST_STRONG), DIGEST_BIT(DIGEST_MD5));
    digests_copy(&copied, &computed, DIGEST_BIT(DIGEST_XXH3));
    assert_int_equal(digests_differ(&copied, &computed, DIGEST_ALL), DIGEST_BIT(DIGEST_MD5));
}

UNIT_TEST(a_stream_goes_on_after_a_peek)
{
    static uint8_t data[20000];

    seeded_fill(data, sizeof(data));
    for (int alg = 0; alg < DIGEST_ALGS; alg++) {
        struct digest_stream *stream = digest_stream_new(alg);
        struct digests actual, expected;

        assert_non_null(stream);
        for (size_t at = 0, length; at < sizeof(data); at += length) {
            length = min_u64(seeded_below(1U << seeded_below(12)), sizeof(data) - at);
            digest_stream_update(stream, data + at, length);
            digest_stream_peek(stream, &actual);
            digests_compute(DIGEST_BIT(DIGEST_XXH3), data, at + length, &expected);
            oracle_digests(DIGEST_BIT(alg), data, at + length, &expected);
            assert_int_equal(digests_differ(&actual, &expected, DIGEST_BIT(alg)), 0);
        }
        digest_stream_free(stream);
    }
}

UNIT_TEST(every_width_of_vector_gives_the_same_chunks)
{
    static uint8_t data[16 * KIB];
    const struct {
        void (*run)(const struct blake3_nodes *, uint8_t *);
        size_t lanes;
    } widths[] = {
        {blake3_lanes_4, 4},
#ifdef __x86_64__
        {blake3_lanes_8, __builtin_cpu_supports("avx2") ? 8 : 0},
        {blake3_lanes_16, __builtin_cpu_supports("avx512f") ? 16 : 0},
#endif
    };
    /* The counter's low word overflows between two lanes. */
    const uint64_t first = UINT32_MAX - 2;
    uint8_t values[16][32], expected[32];

    seeded_fill(data, sizeof(data));
    for (size_t width = 0; width < ARRAY_LENGTH(widths); width++)
        for (size_t count = 1; count <= widths[width].lanes; count++) {
            widths[width].run(&(struct blake3_nodes){data, count, KIB, 0, first}, values[0]);
            for (size_t i = 0; i < count; i++) {
                oracle_blake3(data + i * KIB, KIB, (first + i) * KIB, false, expected);
                assert_memory_equal(values[i], expected, sizeof(expected));
            }
        }
}

/* Values are merged in groups of 64, so these counts meet several levels of those. */
UNIT_TEST(a_fold_of_blocks_and_holes_is_the_digest_of_the_file)
{
    static const size_t counts[] = {2, 3, 5, 63, 64, 65, 66, 127, 128, 129, 192, 193, 257, 449};
    static uint8_t data[449 * (4 * KIB)];
    const size_t block = 4 * KIB;

    for (size_t i = 0; i < ARRAY_LENGTH(counts); i++) {
        size_t size = counts[i] * block - (i % 2 ? seeded_below(block) : 0);
        struct digest_fold *fold = digest_fold_new(DIGEST_COMBINING);
        struct digests values, expected;

        seeded_fill(data, size);
        for (size_t at = 0; at < size; at += block) {
            size_t length = min_u64(block, size - at);
            bool is_hole = !seeded_below(3);

            if (is_hole)
                memset(data + at, 0, length);
            digests_compute_block(DIGEST_COMBINING, data + at, length, at, &values);
            digest_fold_add(fold, is_hole ? NULL : &values, length);
        }
        digest_fold_peek(fold, &values);
        digest_fold_free(fold);
        oracle_digests(DIGEST_COMBINING, data, size, &expected);
        assert_int_equal(digests_differ(&values, &expected, DIGEST_COMBINING), 0);
    }
}

UNIT_TEST(one_key_works_in_place_both_ways_and_after_a_forgery)
{
    uint8_t plain[1000], data[sizeof(plain)], expected[sizeof(plain)], tag[GCM_TAG_BYTES];
    struct cipher_job job = {.length = sizeof(plain), .aad_bytes = 20};
    struct gcm_message message = {job.nonce, job.aad, job.aad_bytes, data, data, sizeof(data)};

    seeded_fill(job.key, sizeof(job.key));
    seeded_fill(plain, sizeof(plain));

    struct gcm *gcm = gcm_new(job.key);
    assert_non_null(gcm);
    for (int i = 0; i < 6; i++) {
        seeded_fill(job.nonce, sizeof(job.nonce));
        oracle_encrypt(&job, plain, expected, job.tag);
        memcpy(data, plain, sizeof(data));
        assert_int_equal(gcm_encrypt(gcm, &message, tag), 0);
        assert_memory_equal(data, expected, sizeof(data));
        assert_memory_equal(tag, job.tag, sizeof(tag));

        bool forged = i % 2;
        tag[i] ^= forged;
        assert_int_equal(gcm_decrypt(gcm, &message, tag), forged ? -EBADMSG : 0);
        assert_int_equal(memcmp(data, plain, sizeof(data)) != 0, forged);
    }
    gcm_free(gcm);
}

UNIT_TEST(a_copied_batch_runs_after_the_first_is_wiped)
{
    const struct batch_size capacity = {
        .input_bytes = 3 * MIB + 1, .output_bytes = 10001, .hash_jobs = 3, .cipher_jobs = 2};
    struct batch first, copy, zeroed = {0};

    assert_int_equal(batch_init(&first, &capacity), 0);
    assert_int_equal(batch_init(&copy, &capacity), 0);
    fixture_add_hash(&first, DIGEST_STRONG, NULL, 100000);
    fixture_add_cipher(&first, NULL, 1000);
    fixture_make_decrypt(&first, fixture_add_cipher(&first, NULL, CIPHER_MAX_BYTES));
    batch_copy_work(&copy, &first);
    assert_memory_equal(&copy.used, &first.used, sizeof(copy.used));
    assert_true(copy.fetch_output);

    batch_reset(&first);
    assert_true(io_is_zero(&first.used, sizeof(first.used)));
    assert_true(io_is_zero(first.cipher_jobs, capacity.cipher_jobs * sizeof(struct cipher_job)));
    batch_destroy(&first);

    assert_int_equal(batch_run_cpu(&copy), 0);
    fixture_check(&copy);
    batch_destroy(&copy);
    batch_destroy(&zeroed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_exact),
        cmocka_unit_test(stored_ids_never_change),
        cmocka_unit_test(every_row_of_the_table_is_complete),
        cmocka_unit_test(lists_of_algorithms_read_as_prose),
        cmocka_unit_test(xxh3_is_printed_as_by_xxhsum),
        cmocka_unit_test(xxh3_at_any_length_alignment_and_seed),
        cmocka_unit_test(only_the_named_algorithms_are_touched),
        cmocka_unit_test(a_stream_goes_on_after_a_peek),
        cmocka_unit_test(every_width_of_vector_gives_the_same_chunks),
        cmocka_unit_test(a_fold_of_blocks_and_holes_is_the_digest_of_the_file),
        cmocka_unit_test(one_key_works_in_place_both_ways_and_after_a_forgery),
        cmocka_unit_test(a_copied_batch_runs_after_the_first_is_wiped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
