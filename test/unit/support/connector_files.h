/* Writes Debezium files into a temporary directory, and loads them as `walrelay run` does. Opens no connection. */
#pragma once

#include "suite.h"
#include "walrelay/base/buffer.h"

/* file_case_load asserts that no error or warning contains this value. */
#define PASSWORD "hunter2"

/* The smallest valid connector. It has four lines, so text appended to it starts on line 5. */
#define MINIMAL_CONNECTOR                                                                                              \
    "connector.class=io.debezium.connector.postgresql.PostgresConnector\n"                                             \
    "database.hostname=db.invalid\n"                                                                                   \
    "transforms=outbox\n"                                                                                              \
    "transforms.outbox.type=io.debezium.transforms.outbox.EventRouter\n"

constexpr size_t MAX_CASE_FLAGS = 12;
constexpr size_t MAX_CASE_VARIABLES = 4;

struct file_case {
    const char *name;
    const char *connector_text; /* the contents of --config */
    const char *path;           /* of --config; nullptr means "c.properties" */
    size_t length;              /* of `connector_text` when it contains NUL bytes; otherwise 0 */
    const char *worker_text;    /* the contents of --worker-config, "w.properties" */
    const char *secret_text;    /* the contents of "./secret" */
    char *flags[MAX_CASE_FLAGS];
    char *environment[MAX_CASE_VARIABLES];

    const char *expected_lines;    /* lines that config_dump_append must write, in this order */
    const char *absent_text;       /* text that it must not write */
    const char *expected_warnings; /* every warning, each followed by a line break */
    const char *expected_error;
    const char *expected_hint; /* nullptr means "Correct the file." */
};

struct load_result {
    struct buffer config_dump;
    struct buffer warnings;
    struct error error; /* zeroed when the files are accepted */
};

/* Loads the files of `row`. The caller passes the result to load_result_free. */
[[nodiscard]] struct load_result file_case_load(const struct file_case *row);
/* Frees the contents of `result`. */
void load_result_free(struct load_result *result);
/* Loads the files of `row`, and asserts its expectations. */
void file_case_assert(const struct file_case *row);
/* file_case_assert as a cmocka test, with the file_case in `*state`. */
void file_case_check(void **state);
