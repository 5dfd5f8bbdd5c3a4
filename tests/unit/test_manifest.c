/* Checksum lists as people save them. Every digest here is of the empty file. */
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "manifest/index.h"
#include "manifest/manifest.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define MD5 "d41d8cd98f00b204e9800998ecf8427e"
#define SHA1 "da39a3ee5e6b4b0d3255bfef95601890afd80709"
#define SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define TIGER "3293ac630c13f0245f92bbb1766e16167a4e58492dde73f3"
#define BOM "\xef\xbb\xbf"
#define SUPPORTED "; sumfs checks BLAKE3, CRC-32C, CRC-64/NVME, MD5, SHA-1, SHA-256 and SHA-512"
#define MD5_SPACED "d4 1d 8c d9 8f 00 b2 04 e9 80 09 98 ec f8 42 7e"
#define CERTUTIL_DONE "CertUtil: -hashfile command completed successfully.\r\n"
#define TABLE "\r\nAlgorithm  Hash     Path  \r\n---------  ----     ----  \r\n"
#define ANOTHER_FORM "; save the list with Export-Csv or Format-List;"

static const struct manifest_origin plain;

static void describe(FILE *out, const struct manifest_line *line)
{
    struct digests empty;

    fprintf(out, "%" PRIu64, line->number);
    if (line->problem) {
        fprintf(out, " !%s;", line->problem);
        return;
    }
    digests_compute(DIGEST_STRONG, "", 0, &empty);
    assert_int_equal(digests_differ(&empty, &line->digests, line->algs), 0);
    for (int alg = 0; alg < DIGEST_ALGS; alg++)
        if (line->algs & DIGEST_BIT(alg))
            fprintf(out, " %s", digest_name(alg));
    if (line->size_bytes != -1)
        fprintf(out, " %" PRId64, line->size_bytes);
    fprintf(out, " <%s>;", line->name);
}

/* Reads the whole stream and closes it. Each line is described, as "NUMBER ALG SIZE <NAME>;". */
static void check_from(const struct manifest_origin *origin, FILE *in, const char *expected,
                       int expected_end)
{
    struct manifest_reader *reader = manifest_reader_new(in, origin);
    struct manifest_line line;
    char *actual;
    size_t length;
    FILE *out = open_memstream(&actual, &length);
    int result;

    assert_true(in && out && reader);
    do {
        result = manifest_read(reader, &line);
        if (result)
            describe(out, &line);
    } while (result > 0);
    assert_int_equal(result, expected_end);
    assert_int_equal(manifest_read(reader, &line), expected_end);
    assert_int_equal(fclose(out), 0);
    assert_string_equal(actual, expected);
    free(actual);
    manifest_reader_free(reader);
    fclose(in);
}

static void check_stream(FILE *in, const char *expected, int expected_end)
{
    check_from(&plain, in, expected, expected_end);
}

#define OPEN(list) fmemopen(list, sizeof(list) - 1, "r")
#define CHECK(list, expected) check_stream(OPEN(list), expected, 0)

UNIT_TEST(gnu_lines)
{
    CHECK(MD5 "  a\n" SHA1 " *b c\n" SHA256 "  d \n", "1 md5 <a>;2 sha1 <b c>;3 sha256 <d >;");
    CHECK(SHA1 "   a\n" SHA1 "  *b\n" SHA1 " **\n", "1 sha1 < a>;2 sha1 <*b>;3 sha1 <*>;");
    CHECK(SHA1 " a\n" SHA1 "\tb\n" SHA1 "  c\n", "1 sha1 <a>;2 sha1 <b>;3 sha1 < c>;");
    CHECK(SHA1 "  a\n" SHA1 " b\n" SHA1 "  c\n", "1 sha1 <a>;2 sha1 <b>;3 sha1 <c>;");
    CHECK("\\" SHA1 "  a\\nb\\\\n\\r\n" SHA1 "  a\\nb\n", "1 sha1 <a\nb\\n\r>;2 sha1 <a\\nb>;");
    CHECK(MD5 "  (a) = " MD5 "\n" MD5 "  a,b\n", "1 md5 <(a) = " MD5 ">;2 md5 <a,b>;");
}

UNIT_TEST(lists_as_editors_save_them)
{
    CHECK(BOM SHA1 "  a\r\n\r\n# note\r\n \t\r\n  " SHA1 "  b\r\n", "1 sha1 <a>;5 sha1 <b>;");
    CHECK(BOM SHA1 " a\n" BOM "# second list\n" SHA1 "  b", "1 sha1 <a>;3 sha1 <b>;");
    CHECK("D41D8CD98F00B204E9800998ECF8427E *./a\n", "1 md5 <a>;");
    CHECK(MD5 "  .//./a/./b\n" MD5 "  ../a\n" MD5 "  /a\n" MD5 "  .a\n",
          "1 md5 <a/./b>;2 md5 <../a>;3 md5 </a>;4 md5 <.a>;");
    CHECK("\n\n#\n", "");
}

UNIT_TEST(bsd_and_openssl_lines)
{
    CHECK("SHA1 (a) = " SHA1 "\nMD5   (./b)  =  " MD5 " \r\n", "1 sha1 <a>;2 md5 <b>;");
    CHECK("SHA1(a)= " SHA1 "\nSHA2-256(b)= " SHA256 "\n", "1 sha1 <a>;2 sha256 <b>;");
    CHECK("MD5(a)= d4:1d:8c:d9:8f:00:b2:04:e9:80:09:98:ec:f8:42:7e\n", "1 md5 <a>;");
    CHECK("SHA256 ( (a) = b) = ) = " SHA256, "1 sha256 < (a) = b) = >;");
    CHECK("\\MD5 (a\\nb) = " MD5 "\n" SHA1 "  c\n", "1 md5 <a\nb>;2 sha1 <c>;");
}

UNIT_TEST(hashdeep_lists)
{
    CHECK("%%%% HASHDEEP-1.0\n%%%% size,md5,sha256,filename\n## $ hashdeep -r .\n##\n"
          "0," MD5 "," SHA256 ",./a,b, c\r\n"
          "%%%% HASHDEEP-1.0\n%%%% size,tiger,sha1,filename\n"
          "5000000000," TIGER "," SHA1 ",/d\\n\n" MD5 "  e\n",
          "5 md5 sha256 0 <a,b, c>;8 sha1 5000000000 </d\\n>;9 md5 <e>;");
    CHECK("%%%% size,md5,filename\n0," MD5 "\n9223372036854775808," MD5 ",a\n0," SHA1 ",a\n",
          "2 !fewer columns than the hashdeep header names;3 !the size is not a number of bytes;"
          "4 !the digest has the wrong length for its algorithm;");
    CHECK("%%%% size,tiger,filename\n0," TIGER ",a\n",
          "2 !the hashdeep header names no supported algorithm" SUPPORTED ";");
    CHECK("%%%% size,md5\n0," MD5 ",a\n%%%% ,,,,,,,,,,,,,,,,,filename\n",
          "1 !the hashdeep header does not end with a filename column;"
          "2 !comma-separated, but no hashdeep header names the columns;"
          "3 !the hashdeep header has too many columns;");
}

UNIT_TEST(a_bad_line_is_named_and_the_rest_is_read)
{
    CHECK("hello world\nbad line\nMD5 (a\nMD5 (a)\n" MD5 "  a\0b\n" MD5 "  c\n",
          "1 !not a checksum line;2 !not a checksum line;3 !not a checksum line;"
          "4 !not a checksum line;5 !the line holds a NUL byte;6 md5 <c>;");
    CHECK(MD5 "\n" MD5 "  \n" MD5 "  ./\nMD5 () = " MD5,
          "1 !the name is missing;2 !the name is missing;3 !the name is missing;"
          "4 !the name is missing;");
    CHECK("\\" MD5 "  a\\", "1 !the name has an escape other than \\\\, \\n and \\r;");
    CHECK("MD5 (a) = x41d8cd98f00b204e9800998ecf8427e", "1 !the digest is not hexadecimal;");
    CHECK(SHA256 MD5 "  a\n", "1 !unsupported digest of 96 hex digits (SHA-384?)" SUPPORTED ";");
    CHECK("SHA3-256 (a) = " SHA256, "1 !unsupported algorithm SHA3-256" SUPPORTED ";");
}

UNIT_TEST(line_endings)
{
    CHECK(MD5 "  a\r\r\n\r\r\n"
              "MD5 (b) = " MD5 "\r\r\n",
          "1 md5 <a>;3 md5 <b>;");
    CHECK(MD5 "  a\r\n\x1a" MD5 "  b\r\n\x1a", "1 md5 <a>;2 md5 <b>;");
    CHECK(MD5 "  a\x1a\n" MD5 "  b\x1a", "1 md5 <a\x1a>;2 md5 <b>;");
}

UNIT_TEST(entries_that_end_in_nul)
{
    CHECK(MD5 "  a\nb\\n\r\0" MD5 "  c\n" MD5 "  d\n\0",
          "1 md5 <a\nb\\n\r>;2 md5 <c\n" MD5 "  d\n>;");
    CHECK("MD5 (a\n) = " MD5 "\0"
          "SHA1 (b) = " SHA1 "\0",
          "1 md5 <a\n>;2 sha1 <b>;");
    CHECK("%%%% size,md5,filename\n## \n0," MD5 ",a\nb\0"
          "0," MD5 ",c\0",
          "3 md5 0 <a\nb>;4 md5 0 <c>;");
    CHECK(MD5 "  a\n" MD5 "  b\0" MD5 "  c\n", "1 md5 <a>;2 md5 <b>;3 md5 <c>;");
    CHECK(MD5 "  a\0" MD5 "  b\0\0" MD5 "  c\0",
          "1 md5 <a>;2 md5 <b>;3 !the line holds a NUL byte;4 md5 <c>;");
    /* A crash can leave zeros after ordinary lines. */
    CHECK(MD5 "  a\n\0\0\0", "1 md5 <a>;2 !the line holds a NUL byte;");
    CHECK(MD5 "  a\n" MD5 "  b\n\0", "1 md5 <a>;2 md5 <b>;3 !the line holds a NUL byte;");
}

UNIT_TEST(certutil_output)
{
    CHECK("MD5 hash of file C:\\a b:\r\n" MD5_SPACED "\r\n" CERTUTIL_DONE
          "MD5 hash of file b:\r\n" MD5 "\r\n" CERTUTIL_DONE "SHA256 hash of d\\c:\r\n" SHA256
          "\r\n" CERTUTIL_DONE "SHA1-Hash von file 2:\r\n" SHA1
          "\r\nCertUtil: -hashfile-Befehl ...\r\n",
          "1 md5 <C:\\a b>;4 md5 <b>;7 sha256 <d\\c>;10 sha1 <file 2>;");
    CHECK("CertUtil: -hashfile command FAILED: 0x80070002\nCertUtil: The reason.\n"
          "MD4 hash of a:\n" MD5 "\nMD5 hash of b:\n" MD5 "  c\n" CERTUTIL_DONE,
          "1 !certutil failed to hash a file;3 !unsupported algorithm MD4" SUPPORTED ";"
          "5 !no digest follows certutil's heading;6 md5 <c>;");
    CHECK("Hachage MD5 de a :\n" MD5 "\n" CERTUTIL_DONE,
          "1 !not a checksum line;2 !the name is missing;"
          "3 !certutil's heading is missing, or not in English or German;");
}

UNIT_TEST(powershell_tables)
{
    CHECK(TABLE "MD5   " MD5 "   C:\\a  b   \r\nSHA1  " SHA1 " c\r\n\r\n" MD5 " *d\n",
          "4 md5 <C:\\a  b>;5 sha1 <c>;7 md5 <d>;");
    CHECK("Path  Hash\n----  ----\na b   " MD5 "\nc     " SHA1 "\n", "3 md5 <a b>;4 sha1 <c>;");
    CHECK("MD5    " MD5 "    no header\n", "1 md5 <no header>;");
    CHECK(TABLE "MD5 " MD5 " C:\\a...  \r\nMD5 " MD5 " /a\xe2\x80\xa6\r\nMD5 d41d8cd98f... a\r\n",
          "4 !PowerShell cut the path short" ANOTHER_FORM
          "5 !PowerShell cut the path short" ANOTHER_FORM
          "6 !PowerShell cut the digest short" ANOTHER_FORM);
    CHECK(TABLE "MD5 " MD5 " a\r\n       b\r\n       c\r\nMD5 " MD5 " d\r\n",
          "4 !PowerShell wrapped the row" ANOTHER_FORM "7 md5 <d>;");
    CHECK("Algorithm Hash\n--------- ----\nMD5       " MD5 "\n",
          "3 !the table has no room for the path" ANOTHER_FORM);
}

UNIT_TEST(powershell_lists_and_csv)
{
    CHECK("\r\nAlgorithm : MD5\r\nHash      : d41d8cd98f00b204\r\n            e9800998ecf8427e\r\n"
          "Path      : C:\\a \r\n            b\r\n             c\r\n\r\n"
          "Path : d\nHash : " SHA1 "\nPath : e\n\nHash : " MD5,
          "2 md5 <C:\\a b c>;9 sha1 <d>;11 !the Hash property is missing;"
          "13 !the Path property is missing;");
    CHECK("#TYPE FileHash\n\"Algorithm\",\"Hash\",\"Path\"\n\"MD5\",\"" MD5 "\",\"a, \"\"b\"\"\"\n"
          "\"MD5\",\"" MD5 "\",\"c\n" MD5 "  d,e,f\nPath ;Length; Hash;\ng,h;0;" SHA1 ";\n",
          "3 md5 <a, \"b\">;4 !the quotes or columns do not fit the CSV header;5 md5 <d,e,f>;"
          "7 sha1 <g,h>;");
}

UNIT_TEST(names_and_titles_that_resemble_another_dialect)
{
    CHECK(MD5 " hash of a:\n" MD5 " a,Hash,Path\n" MD5 " " MD5 " b\n",
          "1 md5 <hash of a:>;2 md5 <a,Hash,Path>;3 md5 <" MD5 " b>;");
    CHECK(MD5 "   \n", "1 md5 < >;");
    CHECK("Hash  Path\n" MD5 " *a...\n", "1 !not a checksum line;2 md5 <a...>;");
    CHECK("Backup 20240101\n" MD5 "  a%25\n" MD5 "  b offset 0-9\n",
          "1 !not a checksum line;2 md5 <a%25>;3 md5 <b offset 0-9>;");
}

UNIT_TEST(sidecars)
{
    static const char *const paths[] = {"d/f.iso.md5", "d/f.iso.MD5SUM", "d/f.iso.md5.txt",
                                        "d/f.iso.hash"};
    struct manifest_origin origin;

    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        manifest_origin_init(&origin, paths[i], NULL);
        check_from(&origin, OPEN(BOM "# note\n" MD5 " \r\n\r\n"), "2 md5 <d/f.iso>;", 0);
    }
    manifest_origin_init(&origin, "f.md5", NULL);
    check_from(&origin, OPEN(MD5 "     \n"), "1 md5 <f>;", 0);
    check_from(&origin, OPEN(MD5_SPACED), "1 md5 <f>;", 0);
    check_from(&origin, OPEN(MD5 "  -\n"), "1 md5 <f>;", 0);
    check_from(&origin, OPEN("(stdin)= " MD5), "1 md5 <f>;", 0);
    check_from(&origin, OPEN(MD5 "  -\n" MD5 "  a\n"), "1 md5 <->;2 md5 <a>;", 0);
    check_from(&origin, OPEN(MD5 "\n" MD5 "  a\n"), "1 !the name is missing;2 md5 <a>;", 0);
    check_from(&origin, OPEN(SHA1), "1 !the digest has the wrong length for its algorithm;", 0);
}

UNIT_TEST(bagit_manifests)
{
    static const struct manifest_origin bag = {.kind = MANIFEST_BAG, .label = "md5"};

    check_from(&bag, OPEN(MD5 " data/a%0Ab%0d%250A%20%\r" MD5 " \t data/c\\n\r\n" MD5 " *tag\n"),
               "1 md5 <data/a\nb\r%0A%20%>;2 md5 <data/c\\n>;3 md5 <*tag>;", 0);
    check_from(&bag, OPEN(MD5 " /a\n" MD5 " data/../../a\n" SHA1 " data/a\n" MD5 " data/..a\n"),
               "1 !the name leads out of the bag;2 !the name leads out of the bag;"
               "3 !the digest has the wrong length for its algorithm;4 md5 <data/..a>;",
               0);
}

static bool is_untagged(FILE *in, const char *path)
{
    struct manifest_index *list;

    assert_int_equal(manifest_index_load(&list, in, path, NULL, 0), 0);

    bool untagged = manifest_index_is_untagged(list);
    manifest_index_free(list);
    fclose(in);
    return untagged;
}

UNIT_TEST(the_index_knows_whether_the_algorithm_was_named)
{
    assert_true(is_untagged(OPEN(MD5 "  a\n" SHA1 "  b\n"), "list.md5"));
    assert_true(is_untagged(OPEN(MD5), "f.hash"));
    assert_true(is_untagged(OPEN("Hash : " MD5 "\nPath : a\n"), NULL));
    assert_false(is_untagged(OPEN(MD5), "f.md5"));
    assert_false(is_untagged(OPEN(MD5 "  a\nMD5 (b) = " MD5), NULL));
    assert_false(is_untagged(OPEN("%%%% md5,filename\n" MD5 ",a\n"), NULL));
    assert_false(is_untagged(OPEN("MD5 hash of a:\n" MD5), NULL));
}

/* Surrogate pairs lie across the ends of chunks, and the list is longer than any buffer. */
UNIT_TEST(long_utf16_lists_in_both_byte_orders)
{
    static const char *const encodings[] = {"UTF-16LE", "UTF-16BE"};
    static const char name[] = "\xf0\x9f\x98\x80\xf0\x9f\x98\x80\xf0\x9f\x98\x80"
                               "e\xcc\x81x";
    static char text[400000], wide[2 * sizeof(text)], expected[sizeof(text)];
    size_t length = (size_t)sprintf(text, BOM), expected_length = 0;

    for (int number = 1; number <= 6000; number++) {
        length += (size_t)sprintf(text + length, MD5 "  %s\r\n", name);
        expected_length +=
            (size_t)sprintf(expected + expected_length, "%d md5 <%s>;", number, name);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(encodings); i++) {
        iconv_t converter = iconv_open(encodings[i], "UTF-8");
        size_t left = length, room = sizeof(wide);
        char *in = text, *out = wide;

        assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
        iconv_close(converter);
        check_stream(fmemopen(wide, sizeof(wide) - room, "r"), expected, 0);
    }
}

UNIT_TEST(bad_encodings_and_unreadable_streams_end_the_list)
{
    static const char unmarked[] =
        "1 !the list is UTF-16 without a byte order mark; convert it to UTF-8;";

    check_stream(OPEN("d\0a\0\n\0"), unmarked, -EILSEQ);
    check_stream(OPEN("\0\r\0\n"), unmarked, -EILSEQ);
    check_stream(OPEN("\xff\xfe#\0\n\0#"), "2 !the text is not valid UTF-16;", -EILSEQ);
    check_stream(OPEN("\xfe\xff\0#\0\n\0\n\xd8\0\0#"), "3 !the text is not valid UTF-16;", -EILSEQ);
    check_stream(OPEN("\xff\xfe\0\0#\0\0\0#\0\0\0"),
                 "1 !the list is saved as UTF-32; convert it to UTF-8;", -EILSEQ);
    check_stream(fopen("/", "r"), "1 !Is a directory;", -EISDIR);
}

UNIT_TEST(the_limit_on_a_line_is_exact)
{
    static const char rest[] = "\r\n" MD5 "  a\n";
    static char list[MANIFEST_MAX_LINE_BYTES + sizeof(rest)];

    memset(list, '#', MANIFEST_MAX_LINE_BYTES);
    memcpy(list + MANIFEST_MAX_LINE_BYTES, rest, sizeof(rest));
    CHECK(list, "2 md5 <a>;");
    list[MANIFEST_MAX_LINE_BYTES] = '#';
    check_stream(OPEN(list), "1 !the line is longer than 64 KiB;", -E2BIG);
    check_stream(fopen("/dev/zero", "r"), "1 !the line is longer than 64 KiB;", -E2BIG);
}

UNIT_TEST(lines_are_written_as_by_sha1sum)
{
    char text[256];
    FILE *out = fmemopen(text, sizeof(text), "w");

    manifest_write(out, NULL, " a\x1b\xff", "1");
    manifest_write(out, NULL, "a\\b\nc\r", "2");
    manifest_write(out, "MD5", "a\n", "3");
    assert_int_equal(fclose(out), 0);
    assert_string_equal(text, "1   a\x1b\xff\n\\2  a\\\\b\\nc\\r\n\\MD5 (a\\n) = 3\n");
}

UNIT_TEST(awkward_names_come_back)
{
    static const enum digest_alg algs[] = {DIGEST_SHA1, DIGEST_MD5, DIGEST_SHA256, DIGEST_SHA512};
    static const char alphabet[] = " *\\\n\r\t#(),=%n\x1b\xff";
    struct digests empty;

    digests_compute(DIGEST_STRONG, "", 0, &empty);
    for (int i = 0; i < 2000; i++) {
        char name[8] = "", text[256], expected[64], value[DIGEST_HEX_BYTES];
        FILE *out = fmemopen(text, sizeof(text), "w");
        enum digest_alg alg = algs[seeded_below(ARRAY_LENGTH(algs))];

        for (size_t length = 1 + seeded_below(sizeof(name) - 1); length--;)
            name[length] = alphabet[seeded_below(ARRAY_LENGTH(alphabet) - 1)];
        (i % 2 ? digest_hex : digest_base64)(&empty, alg, value);
        manifest_write(out, i % 3 ? NULL : digest_name(alg), name, value);
        assert_int_equal(fclose(out), 0);
        snprintf(expected, sizeof(expected), "1 %s <%s>;", digest_name(alg), name);
        check_stream(fmemopen(text, strlen(text), "r"), expected, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gnu_lines),
        cmocka_unit_test(lists_as_editors_save_them),
        cmocka_unit_test(bsd_and_openssl_lines),
        cmocka_unit_test(hashdeep_lists),
        cmocka_unit_test(a_bad_line_is_named_and_the_rest_is_read),
        cmocka_unit_test(line_endings),
        cmocka_unit_test(entries_that_end_in_nul),
        cmocka_unit_test(certutil_output),
        cmocka_unit_test(powershell_tables),
        cmocka_unit_test(powershell_lists_and_csv),
        cmocka_unit_test(names_and_titles_that_resemble_another_dialect),
        cmocka_unit_test(sidecars),
        cmocka_unit_test(bagit_manifests),
        cmocka_unit_test(the_index_knows_whether_the_algorithm_was_named),
        cmocka_unit_test(long_utf16_lists_in_both_byte_orders),
        cmocka_unit_test(bad_encodings_and_unreadable_streams_end_the_list),
        cmocka_unit_test(the_limit_on_a_line_is_exact),
        cmocka_unit_test(lines_are_written_as_by_sha1sum),
        cmocka_unit_test(awkward_names_come_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
