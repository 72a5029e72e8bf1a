#include "walrelay/postgres/table_name.h"

#include "support/suite.h"

#define X63 "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"

static const struct valid_case {
    const char *name;
    const char *text;
    const char *typed[2]; /* the schema and the table */
    const char *folded[2];
} VALID_CASES[] = {
    {.name = "an unqualified table", .text = "outbox", .typed = {"", "outbox"}, .folded = {"", "outbox"}},
    {.name = "unquoted parts are folded",
     .text = "App.OutboxEvent",
     .typed = {"App", "OutboxEvent"},
     .folded = {"app", "outboxevent"}},
    {.name = "quoted parts are not folded",
     .text = "\"App\".\"Outbox\"",
     .typed = {"App", "Outbox"},
     .folded = {"App", "Outbox"}},
    {.name = "a dot inside quotes", .text = "\"a.b\"", .typed = {"", "a.b"}, .folded = {"", "a.b"}},
    {.name = "a doubled quote", .text = "s.\"a\"\"b\"", .typed = {"s", "a\"b"}, .folded = {"s", "a\"b"}},
    {.name = "a short table after a long schema", .text = X63 ".t", .typed = {X63, "t"}, .folded = {X63, "t"}},
    {.name = "a quoted name of the maximum length", .text = "\"" X63 "\"", .typed = {"", X63}, .folded = {"", X63}},
};

static const struct invalid_case {
    const char *name;
    const char *text;
} INVALID_CASES[] = {
    {.name = "empty text", .text = ""},
    {.name = "no table", .text = "app."},
    {.name = "no schema", .text = ".outbox"},
    {.name = "three parts", .text = "db.app.outbox"},
    {.name = "empty quotes", .text = "\"\""},
    {.name = "an unterminated quote", .text = "\"outbox"},
    {.name = "an unterminated quote after a doubled quote", .text = "\"a\"\""},
    {.name = "a quote inside an unquoted part", .text = "out\"box\""},
    {.name = "text after the closing quote", .text = "\"out\"box"},
    {.name = "64 bytes", .text = X63 "x"},
    {.name = "64 bytes in quotes", .text = "\"" X63 "x\""},
};

static void check_valid_name(void **state) {
    const struct valid_case *test_case = *state;
    struct table_name name;
    struct error error;
    assert_true(table_name_parse(test_case->text, &name, &error));
    assert_string_equal(name.schema.typed, test_case->typed[0]);
    assert_string_equal(name.table.typed, test_case->typed[1]);
    assert_string_equal(name.schema.folded, test_case->folded[0]);
    assert_string_equal(name.table.folded, test_case->folded[1]);
}

static void check_invalid_name(void **state) {
    const struct invalid_case *test_case = *state;
    struct table_name name;
    struct error error = {};
    assert_false(table_name_parse(test_case->text, &name, &error));
    struct error expected;
    error_set(&expected, ERROR_USAGE, "\"%s\" is not a valid table name", test_case->text);
    assert_error(&error, ERROR_USAGE, expected.message,
                 "Write TABLE or SCHEMA.TABLE, each of at most 63 bytes, in double quotes if it has a dot.");
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, VALID_CASES, check_valid_name);
    SUITE_ADD_TABLE(&suite, INVALID_CASES, check_invalid_name);
    return suite_run(&suite, "postgres/table_name");
}
