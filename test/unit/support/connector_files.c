#include "connector_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config_dump.h"
#include "walrelay/config/arguments.h"

#define WORKER_PATH "w.properties"
#define SECRET_PATH "secret"

/* Does nothing when `text` is nullptr. A `length` of 0 means the length of the string. */
static void write_file(const char *path, const char *text, size_t length) {
    if (!text) return;
    FILE *file = fopen(path, "wb");
    if (!file) {
        fail_msg("cannot create %s", path);
        return;
    }
    if (!length) length = strlen(text);
    assert_int_equal(fwrite(text, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

static void load_from_working_directory(const struct file_case *row, const char *path, struct load_result *result) {
    constexpr size_t MAX_FILE_ARGUMENTS = 3;
    char *arguments[MAX_FILE_ARGUMENTS + MAX_CASE_FLAGS + 1] = {};
    size_t argument_count = 0;
    if (row->connector_text || row->path) {
        arguments[argument_count++] = "--config";
        arguments[argument_count++] = (char *)path;
    }
    if (row->worker_text) arguments[argument_count++] = "--worker-config=" WORKER_PATH;
    for (size_t i = 0; i < MAX_CASE_FLAGS; i++) arguments[argument_count++] = row->flags[i];

    struct invocation invocation = {
        .command_name = "run",
        .command_bit = COMMAND_BIT_RUN,
        .arguments = arguments,
        .environment = row->environment,
    };
    struct program_config config;
    struct error error;
    if (arguments_parse(&invocation, &config, &error))
        config_dump_append(&result->config_dump, &config.pipeline);
    else
        result->error = error;
    for (size_t i = 0; i < config.warnings.count; i++)
        buffer_printf(&result->warnings, "%s\n", config.warnings.items[i]);
    program_config_free(&config);
}

struct load_result file_case_load(const struct file_case *row) {
    const char *path = row->path ? row->path : "c.properties";
    char directory[] = P_tmpdir "/walrelay-files-XXXXXX";
    int original_directory = open(".", O_RDONLY);
    assert_true(original_directory >= 0 && mkdtemp(directory) && chdir(directory) == 0);
    write_file(path, row->connector_text, row->length);
    write_file(WORKER_PATH, row->worker_text, 0);
    write_file(SECRET_PATH, row->secret_text, 0);

    struct load_result result = {};
    load_from_working_directory(row, path, &result);

    unlink(path);
    unlink(WORKER_PATH);
    unlink(SECRET_PATH);
    assert_true(fchdir(original_directory) == 0 && close(original_directory) == 0 && rmdir(directory) == 0);
    assert_null(strstr(result.error.message, PASSWORD));
    assert_null(strstr(result.error.hint, PASSWORD));
    assert_null(strstr(buffer_get_string(&result.warnings), PASSWORD));
    return result;
}

void load_result_free(struct load_result *result) {
    buffer_free(&result->config_dump);
    buffer_free(&result->warnings);
}

/* Asserts that `expected_lines` is a subsequence of the lines of `text`, each of which ends with a line break. */
static void assert_lines_in_order(const char *text, const char *expected_lines) {
    for (const char *line = text; *expected_lines; line += strcspn(line, "\n") + 1) {
        size_t length = strcspn(expected_lines, "\n");
        if (!*line) {
            fail_msg("\"%.*s\" is missing or out of order in:\n%s", (int)length, expected_lines, text);
            return;
        }
        if (strncmp(line, expected_lines, length) != 0 || line[length] != '\n') continue;
        expected_lines += length;
        if (*expected_lines) expected_lines++;
    }
}

void file_case_assert(const struct file_case *row) {
    struct load_result result = file_case_load(row);
    if (row->expected_error)
        assert_error(&result.error, ERROR_USAGE, row->expected_error,
                     row->expected_hint ? row->expected_hint : "Correct the file.");
    else
        assert_string_equal(result.error.message, "");
    assert_string_equal(buffer_get_string(&result.warnings), row->expected_warnings ? row->expected_warnings : "");
    const char *config_dump = buffer_get_string(&result.config_dump);
    if (row->expected_lines) assert_lines_in_order(config_dump, row->expected_lines);
    if (row->absent_text) assert_null(strstr(config_dump, row->absent_text));
    load_result_free(&result);
}

void file_case_check(void **state) {
    file_case_assert(*state);
}
