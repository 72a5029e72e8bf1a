#include "walrelay/postgres/sql.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "walrelay/base/encoding.h"
#include "walrelay/base/strings.h"
#include "walrelay/model/position.h"

/* The used arguments are tracked in a 64-bit mask. */
constexpr size_t MAX_SQL_ARGUMENTS = 63;

/* Doubles each `quote`, and each backslash if `should_escape_backslashes`. In UTF-8 neither byte occurs inside a
 * multibyte character, and the server rejects a statement that is not valid in the client encoding before parsing. */
static void append_quoted(struct buffer *sql, struct slice text, char quote, bool should_escape_backslashes) {
    buffer_append_char(sql, quote);
    size_t run_start = 0;
    for (size_t i = 0; i < text.len; i++) {
        bool is_special = text.ptr[i] == quote || (should_escape_backslashes && text.ptr[i] == '\\');
        if (!is_special) continue;
        buffer_append(sql, slice_from_range(text.ptr + run_start, text.ptr + i + 1));
        run_start = i; /* The next run starts with the same byte, which doubles it. */
    }
    buffer_append(sql, slice_from_range(text.ptr + run_start, text.ptr + text.len));
    buffer_append_char(sql, quote);
}

/* An E'' literal means the same whatever standard_conforming_strings is. */
static void append_literal(struct buffer *sql, struct slice text) {
    text.len = strnlen(text.ptr, text.len);
    bool has_backslash = memchr(text.ptr, '\\', text.len) != nullptr;
    if (has_backslash) buffer_append_char(sql, 'E');
    append_quoted(sql, text, '\'', has_backslash);
}

static void append_bytea(struct buffer *sql, struct slice bytes) {
    buffer_append_string(sql, "E'\\\\x");
    buffer_append_hex(sql, bytes);
    buffer_append_char(sql, '\'');
}

static void append_nullable(struct buffer *sql, struct slice value,
                            void (*append_value)(struct buffer *sql, struct slice value)) {
    if (value.ptr)
        append_value(sql, value);
    else
        buffer_append_string(sql, "NULL");
}

static void append_identifier(struct buffer *sql, struct slice name) {
    append_quoted(sql, name, '"', false);
}

static void append_argument(struct buffer *sql, const struct sql_argument *argument) {
    switch (argument->type) {
    case SQL_ARGUMENT_TEXT:
        append_nullable(sql, argument->bytes, append_literal);
        break;
    case SQL_ARGUMENT_BYTEA:
        append_nullable(sql, argument->bytes, append_bytea);
        buffer_append_string(sql, "::bytea");
        break;
    case SQL_ARGUMENT_INTEGER:
        buffer_printf(sql, "%" PRIu64, argument->number);
        break;
    case SQL_ARGUMENT_LSN:
        buffer_printf(sql, "'" LSN_FORMAT "'::pg_lsn", LSN_FORMAT_ARGS(argument->number));
        break;
    case SQL_ARGUMENT_IDENTIFIER:
        append_nullable(sql, argument->bytes, append_identifier);
        break;
    case SQL_ARGUMENT_FRAGMENT:
        buffer_append(sql, argument->bytes);
        break;
    }
}

static const char *find_placeholder(const char *text) {
    const char *dollar = strchr(text, '$');
    while (dollar && !isdigit((unsigned char)dollar[1])) dollar = strchr(dollar + 1, '$');
    return dollar;
}

/* With `parameters`, each occurrence of a text argument becomes a parameter of its own, so that the server infers its
 * type from that context alone, as it would for a literal. NULL stays a keyword, which `IS $1` needs. */
static void expand_statement(struct buffer *sql, struct sql_statement statement, struct sql_parameters *parameters) {
    assert(statement.argument_count <= MAX_SQL_ARGUMENTS);
    [[maybe_unused]] uint64_t used_arguments = 0;
    const char *remaining = statement.text;
    for (const char *dollar = find_placeholder(remaining); dollar; dollar = find_placeholder(remaining)) {
        buffer_append(sql, slice_from_range(remaining, dollar));
        char *digits_end;
        size_t index = strtoul(dollar + 1, &digits_end, 10) - 1;
        remaining = digits_end;
        assert(index < statement.argument_count);
        used_arguments |= UINT64_C(1) << index;

        const struct sql_argument *argument = &statement.arguments[index];
        bool is_string = argument->type == SQL_ARGUMENT_TEXT && argument->bytes.ptr;
        if (parameters && is_string && parameters->count < MAX_SQL_PARAMETERS) {
            parameters->values[parameters->count++] = argument->bytes;
            buffer_printf(sql, "$%zu", parameters->count);
        } else {
            append_argument(sql, argument);
        }
    }
    buffer_append_string(sql, remaining);
    assert(used_arguments == (UINT64_C(1) << statement.argument_count) - 1);
}

void sql_append(struct buffer *sql, struct sql_statement statement) {
    expand_statement(sql, statement, nullptr);
}

/* The extended query protocol takes one statement, utility statements take no parameters, and a `$` in a fragment could
 * refer to one. A `;` or `$` that is only inside a quoted string also disables binding, which is harmless. */
static bool can_bind_parameters(struct sql_statement statement) {
    if (!string_starts_with_any(statement.text, STRING_ARRAY("SELECT ", "WITH ", "INSERT ", "UPDATE ", "DELETE ")))
        return false;
    if (strchr(statement.text, ';')) return false;
    for (size_t i = 0; i < statement.argument_count; i++) {
        const struct sql_argument *argument = &statement.arguments[i];
        if (argument->type != SQL_ARGUMENT_FRAGMENT || argument->bytes.len == 0) continue;
        struct slice fragment = argument->bytes;
        if (memchr(fragment.ptr, ';', fragment.len) || memchr(fragment.ptr, '$', fragment.len)) return false;
    }
    return true;
}

void sql_append_parameterized(struct buffer *sql, struct sql_statement statement, struct sql_parameters *parameters) {
    parameters->count = 0;
    expand_statement(sql, statement, can_bind_parameters(statement) ? parameters : nullptr);
}
