#include "manifest/manifest.h"

#include <errno.h>
#include <stdlib.h>

#include "manifest/bagit.h"
#include "manifest/certutil.h"
#include "manifest/gnu.h"
#include "manifest/hashdeep.h"
#include "manifest/powershell.h"
#include "manifest/sidecar.h"

#define CRC32_DIGITS 8

struct manifest_reader {
    struct entry_parser parser;
    bool started;   /* a line was neither blank nor a comment */
    bool has_entry; /* a line was usable */
    bool warned;
    uint64_t sfv_lines, other_lines; /* of those that are not blank or comments */
    enum gnu_layout layout;
    struct hashdeep_header hashdeep;
    struct certutil_state certutil;
    struct powershell_header powershell;
};

struct manifest_reader *manifest_reader_new(FILE *stream, const struct manifest_origin *origin)
{
    struct manifest_reader *reader = calloc(1, sizeof(*reader));

    if (!reader)
        return NULL;
    reader->parser.origin = origin;
    reader->parser.source = source_new(stream, origin->kind == MANIFEST_BAG);
    if (reader->parser.source)
        return reader;
    free(reader);
    return NULL;
}

void manifest_reader_free(struct manifest_reader *reader)
{
    if (reader)
        source_free(reader->parser.source);
    free(reader);
}

/* "NAME CRC32", or a comment. Since "Backup 20240101" fits too, only a whole list is judged. */
static void count_sfv(struct manifest_reader *reader, const char *text)
{
    size_t length = strlen(text);

    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    if (length > CRC32_DIGITS && strchr(BLANKS, text[length - CRC32_DIGITS - 1]) &&
        strspn(text + length - CRC32_DIGITS, HEX_DIGITS) == CRC32_DIGITS)
        reader->sfv_lines++;
    else if (*text != ';')
        reader->other_lines++;
}

static enum parse_result parse_in_bag(struct manifest_reader *reader, char *text)
{
    struct entry_parser *parser = &reader->parser;
    enum parse_result result = bagit_parse(parser, text);

    if (result == PARSE_OTHER) {
        reader->layout = LAYOUT_MODE;
        result = gnu_parse(parser, &reader->layout, text);
        if (result == PARSE_ENTRY && !parser->line->problem && !reader->warned) {
            parser->line->warning = "read as md5sum writes it, which a strict BagIt check refuses";
            reader->warned = true;
        }
    }
    if (result == PARSE_ENTRY && !parser->line->problem)
        bagit_confine(parser);
    parser->line->untagged = false;
    return result;
}

/* A name that really ends in CR, as the Icon files of macOS do, looks alike in a CR LF list. */
static void restore_cr(struct entry_parser *parser)
{
    char name[PATH_MAX];

    if (snprintf(name, sizeof(name), "%s\r", parser->line->name) < (int)sizeof(name) &&
        manifest_origin_has_file(parser->origin, name) &&
        !manifest_origin_has_file(parser->origin, parser->line->name)) {
        memcpy(parser->name, name, strlen(name) + 1);
        parser->line->name = parser->name;
    }
}

/* Each line is told by its own shape, since people join lists of different formats. */
static enum parse_result parse_any(struct manifest_reader *reader, char *text)
{
    struct entry_parser *parser = &reader->parser;
    enum parse_result result = reader->started ? PARSE_OTHER : sidecar_parse(parser, text);

    if (result == PARSE_OTHER)
        result = certutil_parse(parser, &reader->certutil, text);
    if (result == PARSE_OTHER)
        result = powershell_parse(parser, &reader->powershell, text);
    if (result != PARSE_OTHER)
        return result;

    result = hashdeep_parse(parser, &reader->hashdeep, text);
    if (result == PARSE_OTHER)
        result = gnu_parse(parser, &reader->layout, text);
    if (result != PARSE_ENTRY || parser->line->problem)
        return result;

    if (parser->input->ending == ENDING_CR_CR_LF)
        restore_cr(parser);
    if (hashdeep_is_piece(parser, !reader->has_entry))
        source_fail(parser->source, -ENOTSUP,
                    "a piecewise list (hashdeep -p or md5deep -p), which has no digests of whole "
                    "files; make it again without -p");
    if (!reader->started)
        sidecar_name_piped(parser);
    return result;
}

static enum parse_result parse_line(struct manifest_reader *reader)
{
    struct entry_parser *parser = &reader->parser;
    const struct source_line *input = parser->input;
    bool in_bag = parser->origin->kind == MANIFEST_BAG;
    char *text = skip_blanks(input->text);

    if (in_bag && !reader->started && !bagit_check_algorithm(parser))
        return PARSE_SKIP;
    if (input->holds_nul)
        return entry_fail(parser, "the line holds a NUL byte");
    if (input->number == 1 && input->ending == ENDING_NONE && strchr(text, '\r'))
        return entry_fail(parser,
                          "the lines end in a carriage return alone; convert them to newlines");
    if (input->had_bom)
        reader->layout = LAYOUT_UNKNOWN;
    if (!*text)
        powershell_end_table(&reader->powershell);
    if (is_blank_or_comment(input))
        return PARSE_SKIP;
    if (!reader->has_entry)
        count_sfv(reader, text);

    enum parse_result result = in_bag ? parse_in_bag(reader, text) : parse_any(reader, text);
    reader->started = true;
    return result == PARSE_OTHER ? entry_fail(parser, "not a checksum line") : result;
}

int manifest_read(struct manifest_reader *reader, struct manifest_line *line)
{
    struct entry_parser *parser = &reader->parser;
    enum parse_result result = PARSE_SKIP;

    parser->line = line;
    while (result == PARSE_SKIP && (parser->input = source_next(parser->source))) {
        *line = (struct manifest_line){.number = parser->input->number, .size_bytes = -1};
        result = parse_line(reader);
    }

    struct source_failure failure = source_failure(parser->source);
    if (!failure.error && result == PARSE_ENTRY) {
        reader->has_entry |= !line->problem;
        return 1;
    }
    if (!failure.error && !reader->has_entry && reader->sfv_lines > reader->other_lines)
        failure = (struct source_failure){
            -ENOTSUP, 0, "an SFV list (.sfv), whose CRC-32 values sumfs does not check"};
    *line = (struct manifest_line){
        .number = failure.number, .problem = failure.problem, .size_bytes = -1};
    return failure.error;
}

/* The name is escaped as it is written, because an allocation's failure could not be reported. */
void manifest_write(FILE *stream, const char *tag, const char *name, const char *value)
{
    static const char special[] = "\\\n\r";

    flockfile(stream);
    fprintf(stream, "%s%s %c", strpbrk(name, special) ? "\\" : "", tag ? tag : value,
            tag ? '(' : ' ');
    for (; *name; name++) {
        if (strchr(special, *name))
            putc_unlocked('\\', stream);
        putc_unlocked(*name == '\n' ? 'n' : *name == '\r' ? 'r' : *name, stream);
    }
    fprintf(stream, "%s%s\n", tag ? ") = " : "", tag ? value : "");
    funlockfile(stream);
}
