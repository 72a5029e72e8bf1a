#include "walrelay/postgres/sql.h"

#include "support/suite.h"

static void assert_expansion(struct sql_statement statement, const char *expected) {
    struct buffer sql = {};
    sql_append(&sql, statement);
    assert_string_equal(buffer_get_string(&sql), expected);
    buffer_free(&sql);
}

static struct sql_parameters assert_parameterized(struct sql_statement statement, const char *expected,
                                                  size_t expected_parameter_count) {
    struct buffer sql = {};
    struct sql_parameters parameters;
    sql_append_parameterized(&sql, statement, &parameters);
    assert_string_equal(buffer_get_string(&sql), expected);
    assert_int_equal(parameters.count, expected_parameter_count);
    buffer_free(&sql);
    return parameters;
}

static void test_text_is_quoted([[maybe_unused]] void **state) {
    assert_expansion(SQL("$1", sql_text("")), "''");
    assert_expansion(SQL("$1", sql_text("'it''s'")), "'''it''''s'''");
    assert_expansion(SQL("$1", sql_text("a\\'b\\")), "E'a\\\\''b\\\\'");
    assert_expansion(SQL("$1", sql_text("\"é\"")), "'\"é\"'");
    assert_expansion(SQL("$1", sql_text(nullptr)), "NULL");
}

static void test_text_slice_ends_at_its_length_or_a_nul([[maybe_unused]] void **state) {
    assert_expansion(SQL("$1", sql_text_slice((struct slice){.ptr = "abcdef", .len = 3})), "'abc'");
    assert_expansion(SQL("$1", sql_text_slice((struct slice){.ptr = "a\0b", .len = 3})), "'a'");
}

static void test_identifier_is_quoted([[maybe_unused]] void **state) {
    assert_expansion(SQL("$1.$2", sql_identifier("App"), sql_identifier("a\"b\\'c")), "\"App\".\"a\"\"b\\'c\"");
}

static void test_typed_values_are_formatted([[maybe_unused]] void **state) {
    assert_expansion(SQL("$1", sql_bytea((struct slice){.ptr = "\0\xff", .len = 2})), "E'\\\\x00ff'::bytea");
    assert_expansion(SQL("$1", sql_bytea((struct slice){})), "NULL::bytea");
    assert_expansion(SQL("cursor_$1", sql_integer(UINT64_MAX)), "cursor_18446744073709551615");
    assert_expansion(SQL("$1", sql_lsn(0x16'B374'D848)), "'16/B374D848'::pg_lsn");
    assert_expansion(SQL("$1 $2", sql_bool(true), sql_bool(false)), "true false");
}

static void test_placeholders_repeat_in_any_order([[maybe_unused]] void **state) {
    assert_expansion(SQL("$2 $1 $2", sql_integer(1), sql_text("b")), "'b' 1 'b'");
}

static void test_dollar_without_digit_is_plain_text([[maybe_unused]] void **state) {
    assert_expansion(SQL("name ~ 'x$' OR 100 % 3 = $"), "name ~ 'x$' OR 100 % 3 = $");
}

static void test_arguments_are_not_expanded_again([[maybe_unused]] void **state) {
    assert_expansion(SQL("$1 $2", sql_text("$2"), sql_fragment("$1")), "'$2' $1");
}

static void test_each_text_occurrence_becomes_a_parameter([[maybe_unused]] void **state) {
    struct sql_parameters parameters =
        assert_parameterized(SQL("SELECT $1 FROM t WHERE a = $3 AND b = $2 AND c IN ($4, $3)", sql_identifier("id"),
                                 sql_integer(7), sql_text("x'y"), sql_text(nullptr)),
                             "SELECT \"id\" FROM t WHERE a = $1 AND b = 7 AND c IN (NULL, $2)", 2);
    assert_slice(parameters.values[0], slice_from_string("x'y"));
    assert_slice(parameters.values[1], slice_from_string("x'y"));
}

static void test_text_is_quoted_where_the_server_cannot_bind([[maybe_unused]] void **state) {
    assert_parameterized(SQL("SELECT 1; SELECT $1", sql_text("a")), "SELECT 1; SELECT 'a'", 0);
    assert_parameterized(SQL("COMMENT ON TABLE t IS $1", sql_text("a")), "COMMENT ON TABLE t IS 'a'", 0);
    assert_parameterized(SQL("SELECT $1 $2", sql_text("a"), sql_fragment("; SELECT")), "SELECT 'a' ; SELECT", 0);
    assert_parameterized(SQL("SELECT $1, $2", sql_text("a"), sql_fragment("$1")), "SELECT 'a', $1", 0);
}

static void test_text_beyond_the_parameter_limit_is_quoted([[maybe_unused]] void **state) {
    struct buffer text = {};
    struct buffer expected = {};
    buffer_append_string(&text, "SELECT ");
    buffer_append_string(&expected, "SELECT ");
    for (size_t number = 1; number <= MAX_SQL_PARAMETERS; number++) {
        buffer_append_string(&text, "$1,");
        buffer_printf(&expected, "$%zu,", number);
    }
    buffer_append_string(&text, "$1");
    buffer_append_string(&expected, "'a'");
    assert_parameterized(SQL(text.data, sql_text("a")), expected.data, MAX_SQL_PARAMETERS);
    buffer_free(&text);
    buffer_free(&expected);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_text_is_quoted);
    SUITE_ADD(&suite, test_text_slice_ends_at_its_length_or_a_nul);
    SUITE_ADD(&suite, test_identifier_is_quoted);
    SUITE_ADD(&suite, test_typed_values_are_formatted);
    SUITE_ADD(&suite, test_placeholders_repeat_in_any_order);
    SUITE_ADD(&suite, test_dollar_without_digit_is_plain_text);
    SUITE_ADD(&suite, test_arguments_are_not_expanded_again);
    SUITE_ADD(&suite, test_each_text_occurrence_becomes_a_parameter);
    SUITE_ADD(&suite, test_text_is_quoted_where_the_server_cannot_bind);
    SUITE_ADD(&suite, test_text_beyond_the_parameter_limit_is_quoted);
    return suite_run(&suite, "postgres/sql");
}
