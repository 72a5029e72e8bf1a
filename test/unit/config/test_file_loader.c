/* Loading both files: the worker's delivery keys, the limits on a file, and that loading takes linear time. */
#include "support/connector_files.h"

#include <time.h>

#include "walrelay/base/file.h"

#define RESOURCE "kind: KafkaConnector\nspec:\n  config:\n"
#define NO_CLASS(path) path ": connector.class is missing or empty"
#define EXACTLY_ONCE_WORKER "exactly.once.source.support=enabled"

static const struct file_case worker_cases[] = {
    {.name = "exactly-once is required, with no worker file",
     .connector_text = MINIMAL_CONNECTOR "exactly.once.support=required",
     .expected_lines = "exactly once: 1"},
    {.name = "exactly-once is requested, with no worker file",
     .connector_text = MINIMAL_CONNECTOR "exactly.once.support=requested",
     .absent_text = "exactly once"},
    {.name = "exactly-once is enabled by the worker",
     .connector_text = MINIMAL_CONNECTOR,
     .worker_text = EXACTLY_ONCE_WORKER,
     .expected_lines = "exactly once: 1"},
    {.name = "exactly-once is required, but the worker does not enable it",
     .connector_text = MINIMAL_CONNECTOR "exactly.once.support=required",
     .worker_text = "group.id=a",
     .absent_text = "exactly once",
     .expected_warnings = "c.properties, line 5: exactly.once.support has no effect, because the worker does not "
                          "enable exactly.once.source.support. Pass --exactly-once to enable it.\n"},
    {.name = "exactly-once is disabled by the flag",
     .connector_text = MINIMAL_CONNECTOR "exactly.once.support=required",
     .worker_text = EXACTLY_ONCE_WORKER,
     .flags = {"--exactly-once=false"},
     .absent_text = "exactly once"},
    {.name = "a worker that creates no topics",
     .connector_text = MINIMAL_CONNECTOR "topic.creation.default.partitions=3",
     .worker_text = "topic.creation.enable=false",
     .absent_text = "creates"},
};

static const struct file_case depth_cases[] = {
    {.name = "JSON 16 deep",
     .connector_text = "{\"a\":[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]}",
     .path = "c.json",
     .expected_error = NO_CLASS("c.json"),
     .expected_hint = "Add the key."},
    {.name = "JSON 17 deep",
     .connector_text = "{\"a\":\n[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]}",
     .path = "c.json",
     .expected_error = "c.json, line 2: the nesting depth exceeds 16"},
    {.name = "YAML 16 deep",
     .connector_text = "kind: KafkaConnector\na: [[[[[[[[[[[[[[[]]]]]]]]]]]]]]]",
     .path = "c.yaml",
     .expected_error = NO_CLASS("c.yaml"),
     .expected_hint = "Add the key."},
    {.name = "YAML 17 deep",
     .connector_text = "kind: KafkaConnector\na: [[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]",
     .path = "c.yaml",
     .expected_error = "c.yaml, line 2: the nesting depth exceeds 16"},
};

/* The file consists of `prefix`, then `repeated_text` many times with a new number for each "@", then `suffix`. */
static const struct large_file_case {
    const char *name;
    const char *path;
    const char *prefix;
    const char *repeated_text;
    const char *suffix;
    const char *expected_error; /* empty when the file is accepted */
} large_file_cases[] = {
    {.name = "unknown keys",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR,
     .repeated_text = "database.hostname.@=a\n",
     .suffix = "",
     .expected_error = ""},
    {.name = "keys that a transform marks as used",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR,
     .repeated_text = "transforms.outbox.tracing.@=a\nunknown.key.like.tracing.@=a\n",
     .suffix = "",
     .expected_error = ""},
    {.name = "one continued line",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR "database.password=",
     .repeated_text = "a\\\n",
     .suffix = "",
     .expected_error = ""},
    {.name = "unterminated placeholders",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR "database.password=",
     .repeated_text = "${",
     .suffix = "",
     .expected_error = ""},
    {.name = "a long list",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR "table.include.list=",
     .repeated_text = "a,",
     .suffix = "",
     .expected_error = "c, line 5: table.include.list has more than 1000 items"},
    {.name = "many predicates",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR "predicates=",
     .repeated_text = "p@,",
     .suffix = "",
     .expected_error = "c, line 5: predicates has more than 64 items"},
    {.name = "many topic configurations",
     .path = "c",
     .prefix = MINIMAL_CONNECTOR "topic.creation.default.partitions=1\n",
     .repeated_text = "topic.creation.default.@=a\n",
     .suffix = "",
     .expected_error = "c, line 70: topic.creation.default.64 exceeds the limit of 64 topic configurations in a group"},
    {.name = "nested profile prefixes",
     .path = "c",
     .prefix = "debezium.source.connector.class=Postgres\n",
     .repeated_text = "%prod.",
     .suffix = "",
     .expected_error = "c: debezium.transforms has no outbox EventRouter, so the connector sends change events, and "
                       "walrelay relays only outboxes"},
    {.name = "JSON keys",
     .path = "c.json",
     .prefix = "{",
     .repeated_text = "\"k@\": 1.5,",
     .suffix = "}",
     .expected_error = NO_CLASS("c.json")},
    {.name = "unterminated comments",
     .path = "c.json",
     .prefix = "{",
     .repeated_text = "/* ",
     .suffix = "",
     .expected_error = "c.json, line 1: a comment that opens with /* is never closed"},
    {.name = "unclosed JSON brackets",
     .path = "c.json",
     .prefix = "",
     .repeated_text = "[",
     .suffix = "",
     .expected_error = "c.json, line 1: the nesting depth exceeds 16"},
    {.name = "YAML keys",
     .path = "c.yaml",
     .prefix = RESOURCE,
     .repeated_text = "    k@: a\n",
     .suffix = "",
     .expected_error = NO_CLASS("c.yaml")},
    {.name = "YAML documents",
     .path = "c.yaml",
     .prefix = "",
     .repeated_text = "--- a\n",
     .suffix = "",
     .expected_error = "c.yaml: no document has \"kind: KafkaConnector\""},
    {.name = "unclosed YAML brackets",
     .path = "c.yaml",
     .prefix = "a: ",
     .repeated_text = "[",
     .suffix = "",
     .expected_error = "c.yaml, line 1: the nesting depth exceeds 16"},
};

static void append_numbered_text(struct buffer *output, const char *text, int number) {
    for (; *text; text++) {
        if (*text == '@')
            buffer_printf(output, "%d", number);
        else
            buffer_append_char(output, *text);
    }
}

/* Measures processor time, which other load on the machine does not increase. */
static clock_t measure_load_time(const struct large_file_case *row, size_t file_bytes) {
    struct buffer text = {};
    buffer_append_string(&text, row->prefix);
    for (int i = 0; text.len + 2 * strlen(row->repeated_text) + strlen(row->suffix) < file_bytes; i++)
        append_numbered_text(&text, row->repeated_text, i);
    buffer_append_string(&text, row->suffix);

    clock_t start = clock();
    struct load_result result = file_case_load(&(struct file_case){.connector_text = text.data, .path = row->path});
    clock_t elapsed = clock() - start;
    assert_string_equal(result.error.message, row->expected_error);
    load_result_free(&result);
    buffer_free(&text);
    return elapsed;
}

/* A quadratic algorithm would be slower by the square of SIZE_RATIO. */
static void check_load_time_is_linear(void **state) {
    constexpr int SIZE_RATIO = 16;
    constexpr int TOLERANCE_FACTOR = 4;
    constexpr clock_t MEASUREMENT_NOISE = CLOCKS_PER_SEC / 10;
    clock_t small_file_time = measure_load_time(*state, MAX_FILE_BYTES / SIZE_RATIO);
    assert_in_range(measure_load_time(*state, MAX_FILE_BYTES), 0,
                    small_file_time * SIZE_RATIO * TOLERANCE_FACTOR + MEASUREMENT_NOISE);
}

static void test_file_size_limit_is_exactly_one_megabyte(void **) {
    struct buffer text = {};
    buffer_append_string(&text, MINIMAL_CONNECTOR);
    while (text.len < MAX_FILE_BYTES) buffer_append_char(&text, '#');
    file_case_assert(&(struct file_case){.connector_text = text.data, .expected_lines = "slot: debezium"});
    buffer_append_char(&text, '#');
    file_case_assert(&(struct file_case){
        .connector_text = text.data,
        .expected_error = "c.properties is larger than 1 MB",
        .expected_hint = "Check the path: a configuration file is usually a few kilobytes.",
    });
    buffer_free(&text);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, worker_cases, file_case_check);
    SUITE_ADD_TABLE(&suite, depth_cases, file_case_check);
    SUITE_ADD_TABLE(&suite, large_file_cases, check_load_time_is_linear);
    SUITE_ADD(&suite, test_file_size_limit_is_exactly_one_megabyte);
    return suite_run(&suite, "file_loader");
}
