#include "manifest/gnu.h"

static bool unescape(char *name)
{
    char *out = name;

    for (; *name; name++) {
        if (*name != '\\')
            *out++ = *name;
        else if (*++name == '\\')
            *out++ = '\\';
        else if (*name == 'n' || *name == 'r')
            *out++ = *name == 'n' ? '\n' : '\r';
        else
            return false;
    }
    *out = '\0';
    return true;
}

static enum parse_result set_name(struct entry_parser *parser, char *name, bool escaped)
{
    if (escaped && !unescape(name))
        return entry_fail(parser, "the name has an escape other than \\\\, \\n and \\r");
    return entry_set_name(parser, name);
}

/* "DIGEST  NAME", "DIGEST *NAME" or "DIGEST NAME". */
static enum parse_result parse_untagged(struct entry_parser *parser, enum gnu_layout *layout,
                                        char *text, bool escaped)
{
    size_t length = strcspn(text, BLANKS);
    struct entry_hex decoded;
    bool is_base64 = entry_hex_of_base64(&decoded, text, length);

    if (strspn(text, HEX_DIGITS) == 32 && text[32] == '-' && length > 33 &&
        strspn(text + 33, "0123456789") == length - 33)
        return entry_fail(parser, "the ETag of a multipart upload, which cannot be checked");
    /* Plenty of ordinary words and numbers are short runs of hex digits. */
    if (!is_base64 && (length < 8 || strspn(text, HEX_DIGITS) != length))
        return PARSE_OTHER;

    char *name = text + length + (text[length] != '\0');
    bool has_mode = *name == ' ' || *name == '*';
    if (has_mode && *layout != LAYOUT_BARE)
        name++;
    entry_set_labelled(parser, "", 0, is_base64 ? decoded.digits : text,
                       is_base64 ? strlen(decoded.digits) : length);
    set_name(parser, name, escaped);
    if (!parser->line->problem && *layout == LAYOUT_UNKNOWN)
        *layout = has_mode ? LAYOUT_MODE : LAYOUT_BARE;
    return PARSE_ENTRY;
}

/* Returns the parenthesis that follows a leading tag, or NULL. */
static char *after_tag(char *text)
{
    size_t tag_bytes = strspn(text, TAG_CHARACTERS);
    char *next = skip_blanks(text + tag_bytes);

    /* A tag of hex digits alone is a digest, before a name that starts with a parenthesis. */
    return *next == '(' && strspn(text, HEX_DIGITS) < tag_bytes ? next : NULL;
}

/* "TAG (NAME) = DIGEST", with any spacing. No digest holds a parenthesis, but a name can. */
static enum parse_result parse_tagged(struct entry_parser *parser, char *text, char *name,
                                      bool escaped)
{
    char *name_end = strrchr(name, ')');
    struct entry_hex gathered;

    if (!name_end || *skip_blanks(name_end + 1) != '=')
        return PARSE_OTHER;

    const char *hex = skip_blanks(skip_blanks(name_end + 1) + 1);
    /* `openssl dgst -c` puts colons between the bytes. */
    if (entry_gather_hex(&gathered, hex, DIGEST_MD5) ||
        (!*skip_blanks(hex + strcspn(hex, BLANKS)) &&
         entry_hex_of_base64(&gathered, hex, strcspn(hex, BLANKS))))
        hex = gathered.digits;

    size_t digits = strcspn(hex, BLANKS);
    if (*skip_blanks(hex + digits))
        return PARSE_OTHER;
    entry_set_labelled(parser, text, strspn(text, TAG_CHARACTERS), hex, digits);
    *name_end = '\0';
    return set_name(parser, name, escaped);
}

enum parse_result gnu_parse(struct entry_parser *parser, enum gnu_layout *layout, char *text)
{
    bool escaped = *text == '\\';

    text += escaped;

    char *parenthesis = after_tag(text);
    return parenthesis ? parse_tagged(parser, text, parenthesis + 1, escaped)
                       : parse_untagged(parser, layout, text, escaped);
}
