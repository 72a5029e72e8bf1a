/* A file with another encoding, line ending or letter case loads like the original, or the error names the cause. */
#include "support/connector_files.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define UTF16(file_path)                                                                                               \
    .connector_text = "\xff\xfe{\0}\0", .path = (file_path), .length = 6,                                              \
    .expected_error = file_path " has NUL bytes, so it is in UTF-16 or not text", .expected_hint = "Save it as UTF-8."
#define CASE_HINT "Keys are case-sensitive, and must not contain spaces."

#define JSON                                                                                                           \
    "{\n\"connector.class\": \"PostgresConnector\",\n// für später\n\"database.hostname\": \"db.invalid\",\n"          \
    "\"table.include.list\": \"app.größe\",\n\"snapshot.mode\": \"never\",\n\"transforms\": "                          \
    "\"o\",\n\"transforms.o.type\": \"EventRouter\"\n}\n"
#define PROPERTIES                                                                                                     \
    "connector.class=PostgresConnector\n# für später\ndatabase.hostname=db.\\\n  invalid\n"                            \
    "table.include.list=app.größe\nsnapshot.mode=never\ntransforms=o\ntransforms.o.type=EventRouter\n"
#define YAML                                                                                                           \
    "kind: KafkaConnector\n# für später\nspec:\n  class: PostgresConnector\n  config:\n    database.hostname: "        \
    "db.invalid\n"                                                                                                     \
    "    table.include.list: app.größe\n    snapshot.mode: never\n    transforms: o\n    transforms.o.type: "          \
    "EventRouter\n"

static const struct file_case diagnostic_cases[] = {
    {.name = "JSON in UTF-16", UTF16("c.json")},
    {.name = "properties in UTF-16", UTF16("c.properties")},
    {.name = "YAML in UTF-16", UTF16("c.yaml")},
    {.name = "JSON in Latin-1",
     .connector_text = "{\n\"name\": \"\xe9t\"}",
     .path = "c.json",
     .expected_error = "c.json, line 2: not valid JSON at column 9: unable to decode byte 0xe9",
     .expected_hint = "Save the file as UTF-8."},
    {.name = "properties in Latin-1, as Java reads them",
     .connector_text = MINIMAL_CONNECTOR "table.include.list=app.gr\xf6\xdf"
                                         "e",
     .expected_lines = "tables: app.größe"},
    {.name = "YAML in Latin-1",
     .connector_text = YAML "# \xe9t\xe9\n",
     .path = "c.yaml",
     .expected_error = "c.yaml, line 11: not valid YAML: invalid trailing UTF-8 octet",
     .expected_hint = "Save the file as UTF-8."},
    {.name = "JSON with curly quotes",
     .connector_text = "{\n\u201cname\u201d: 1}",
     .path = "c.json",
     .expected_error = "c.json, line 2: not valid JSON at column 1: string or '}' expected",
     .expected_hint = "Line 2 has a curly quote; replace it with an ASCII quote."},
    {.name = "JSON in a code fence",
     .connector_text = "```json\n" JSON "```",
     .path = "c.json",
     .expected_error = "c.json, line 1: not valid JSON at column 1: '[' or '{' expected",
     .expected_hint = "Line 1 has a Markdown code fence; remove it."},
    {.name = "YAML with a no-break space",
     .connector_text = "apiVersion:\u00a0v1\n" YAML,
     .path = "c.yaml",
     .expected_error = "c.yaml, line 2: not valid YAML: mapping values are not allowed in this context",
     .expected_hint = "Line 1 has a no-break space; replace it with an ASCII space."},
    {.name = "YAML with tabs",
     .connector_text = "spec:\n\tclass: a",
     .path = "c.yaml",
     .expected_error = "c.yaml, line 2: not valid YAML: found character that cannot start any token",
     .expected_hint = "Indent with spaces, not tabs."},
    {.name = "properties in quotes",
     .connector_text = "connector.class=\"PostgresConnector\"",
     .expected_error = "c.properties, line 1: connector.class is \"PostgresConnector\", but walrelay replaces only "
                       "Debezium's PostgreSQL connector",
     .expected_hint = "The quotes count as part of the value. Keep that connector in Kafka Connect."},
    {.name = "a required key in uppercase",
     .connector_text = "Connector.Class=PostgresConnector",
     .expected_error = "c.properties: connector.class is missing; line 1 has \"Connector.Class\"",
     .expected_hint = CASE_HINT},
    {.name = "a required key with a space",
     .connector_text = "{\"connector.class \": \"PostgresConnector\"}",
     .path = "c.json",
     .expected_error = "c.json: connector.class is missing; line 1 has \"connector.class \"",
     .expected_hint = CASE_HINT},
    {.name = "an optional key with a space",
     .connector_text = YAML "    'slot.name ': a",
     .path = "c.yaml",
     .expected_warnings = "c.yaml, line 11: slot.name  is not a known key (it contains a space), and has no effect. "
                          "Did you mean slot.name?\n"},
};

static const struct file_case original_files[] = {
    {.name = "JSON", .connector_text = JSON, .path = "c.json"},
    {.name = "properties", .connector_text = PROPERTIES, .path = "c.properties"},
    {.name = "YAML", .connector_text = YAML, .path = "c.yaml"},
};

/* A variant of a file starts with `prefix`, and has `replacement` in place of each `original`. */
static const struct file_variant {
    const char *name;
    const char *prefix;
    const char *original;
    const char *replacement;
} file_variants[] = {
    {.name = "a byte order mark", .prefix = BYTE_ORDER_MARK, .original = "\n", .replacement = "\n"},
    {.name = "CRLF", .prefix = "", .original = "\n", .replacement = "\r\n"},
    {.name = "a byte order mark and CRLF", .prefix = BYTE_ORDER_MARK, .original = "\n", .replacement = "\r\n"},
    {.name = "CR alone", .prefix = "", .original = "\n", .replacement = "\r"},
    {.name = "a blank first line, and spaces at the ends of lines",
     .prefix = "\n",
     .original = "\n",
     .replacement = "  \n"},
    {.name = "spaces before a value", .prefix = "", .original = "never", .replacement = "  never"},
    {.name = "a value in uppercase", .prefix = "", .original = "never", .replacement = "NEVER"},
    {.name = "a class in lower case", .prefix = "", .original = "EventRouter", .replacement = "eventrouter"},
    {.name = "a table in uppercase", .prefix = "", .original = "app.größe", .replacement = "APP.GRÖßE"},
};

static void append_variant(struct buffer *output, const char *text, const struct file_variant *variant) {
    buffer_append_string(output, variant->prefix);
    for (const char *match = strstr(text, variant->original); match; match = strstr(text, variant->original)) {
        buffer_append(output, slice_from_range(text, match));
        buffer_append_string(output, variant->replacement);
        text = match + strlen(variant->original);
    }
    buffer_append_string(output, text);
}

static void check_variant_loads_like_original(void **state) {
    for (size_t i = 0; i < COUNT_OF(original_files); i++) {
        const struct file_case *file = &original_files[i];
        struct buffer text = {};
        append_variant(&text, file->connector_text, *state);
        assert_string_not_equal(text.data, file->connector_text);
        struct load_result expected = file_case_load(file);
        struct load_result actual =
            file_case_load(&(struct file_case){.connector_text = text.data, .path = file->path});
        assert_string_equal(actual.error.message, "");
        assert_string_equal(buffer_get_string(&actual.warnings), "");
        assert_non_null(strstr(buffer_get_string(&expected.config_dump), "tables: app.größe\n"));
        assert_string_equal(buffer_get_string(&actual.config_dump), buffer_get_string(&expected.config_dump));
        load_result_free(&expected);
        load_result_free(&actual);
        buffer_free(&text);
    }
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, diagnostic_cases, file_case_check);
    SUITE_ADD_TABLE(&suite, file_variants, check_variant_loads_like_original);
    return suite_run(&suite, "file_syntax");
}
