/* SQL statements with typed arguments, and their expansion to text. No I/O; any thread.
 *
 *     SQL("SELECT $1 FROM $2 WHERE id = $3", sql_identifier(column), sql_fragment(table->sql_name), sql_text(id))
 *
 * `$n` stands for argument n and may be repeated. It is recognised anywhere in the statement's text, so it must not be
 * put inside quotes; it is never recognised inside an argument. A statement borrows its text and arguments, and one
 * made by SQL() is valid until the end of the enclosing block.
 *
 * A text argument reaches the server either as a bound parameter or as a quoted literal (see connection.h). Its type is
 * unknown in both cases: cast it where the context implies none, as in `$1::text IS NULL` and `concat($1::text)`. */
#pragma once

#include "walrelay/base/buffer.h"

enum sql_argument_type {
    SQL_ARGUMENT_TEXT,
    SQL_ARGUMENT_BYTEA,
    SQL_ARGUMENT_INTEGER,
    SQL_ARGUMENT_LSN,
    SQL_ARGUMENT_IDENTIFIER,
    SQL_ARGUMENT_FRAGMENT,
};

struct sql_argument {
    enum sql_argument_type type;
    union {
        struct slice bytes;
        uint64_t number; /* SQL_ARGUMENT_INTEGER and SQL_ARGUMENT_LSN */
    };
};

struct sql_statement {
    const char *text;
    const struct sql_argument *arguments;
    size_t argument_count;
};

/* Builds a struct sql_statement. Expansion asserts that every `$n` has an argument and that every argument is used. */
#define SQL(statement_text, ...)                                                                                       \
    ((struct sql_statement){.text = (statement_text),                                                                  \
                            __VA_OPT__(.arguments = (const struct sql_argument[]){__VA_ARGS__},                        \
                                       .argument_count = sizeof((const struct sql_argument[]){__VA_ARGS__}) /          \
                                                         sizeof(struct sql_argument))})

/* A string value, up to its first NUL byte. A null pointer is SQL's NULL. */
static inline struct sql_argument sql_text_slice(struct slice text) {
    return (struct sql_argument){.type = SQL_ARGUMENT_TEXT, .bytes = text};
}

/* A string value. nullptr is SQL's NULL. */
static inline struct sql_argument sql_text(const char *text) {
    return sql_text_slice(slice_from_string(text));
}

/* A literal of type bytea. A null pointer is SQL's NULL. */
static inline struct sql_argument sql_bytea(struct slice bytes) {
    return (struct sql_argument){.type = SQL_ARGUMENT_BYTEA, .bytes = bytes};
}

/* Expands to bare digits, so it can also be the value of a SET or the suffix of a name (`cursor_$1`). */
static inline struct sql_argument sql_integer(uint64_t number) {
    return (struct sql_argument){.type = SQL_ARGUMENT_INTEGER, .number = number};
}

/* A literal of type pg_lsn. */
static inline struct sql_argument sql_lsn(uint64_t lsn) {
    return (struct sql_argument){.type = SQL_ARGUMENT_LSN, .number = lsn};
}

/* A name, which is always quoted. */
static inline struct sql_argument sql_identifier(const char *name) {
    return (struct sql_argument){.type = SQL_ARGUMENT_IDENTIFIER, .bytes = slice_from_string(name)};
}

/* SQL that this program or the server wrote. It is inserted verbatim, so it must never be an unquoted user value. */
static inline struct sql_argument sql_fragment(const char *sql) {
    return (struct sql_argument){.type = SQL_ARGUMENT_FRAGMENT, .bytes = slice_from_string(sql)};
}

/* The contents of `sql`, as a fragment. */
static inline struct sql_argument sql_buffer(const struct buffer *sql) {
    return (struct sql_argument){.type = SQL_ARGUMENT_FRAGMENT, .bytes = buffer_get_slice(sql)};
}

static inline struct sql_argument sql_bool(bool value) {
    return sql_fragment(value ? "true" : "false");
}

/* Appends `statement` to `sql` with every argument quoted in place. No argument may point into `sql`. The quoting is
 * correct for the client encodings that connections use (UTF8 and SQL_ASCII), with any standard_conforming_strings.
 * A text argument may expand to E'...', so its `$n` must not directly follow a letter or digit. */
void sql_append(struct buffer *sql, struct sql_statement statement);

constexpr size_t MAX_SQL_PARAMETERS = 32;

/* The values of a statement's bound parameters, in order. They borrow from its arguments. */
struct sql_parameters {
    struct slice values[MAX_SQL_PARAMETERS];
    size_t count;
};

/* Like sql_append, but leaves the non-null text arguments out of `sql` as numbered parameters if the server can bind
 * them: the text must be one SELECT, WITH, INSERT, UPDATE or DELETE, and no fragment may contain `;` or `$`. Otherwise
 * `parameters->count` is 0. */
void sql_append_parameterized(struct buffer *sql, struct sql_statement statement, struct sql_parameters *parameters);
