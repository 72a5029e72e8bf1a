#include "walrelay/config/arguments.h"

#include <inttypes.h>

#include "support/suite.h"
#include "walrelay/base/buffer.h"

constexpr size_t MAX_ARGUMENTS = 6;

#define DURATION_HINT "Write a positive integer and a unit, such as 500ms, 30s, 5m, 24h or 7d."

struct command_line {
    char *arguments[MAX_ARGUMENTS];
    char *environment[MAX_ARGUMENTS];
    bool is_slot_create; /* otherwise the command is `run` */
};

static const struct value_case {
    const char *name;
    struct command_line line;
    const char *option_name;
    const char *expected_value; /* each item of a list is followed by "|" */
} value_cases[] = {
    {.name = "the default table", .option_name = "table", .expected_value = "public.outbox|"},
    {.name = "the default topic", .option_name = "topic", .expected_value = "outbox.event.${routedByValue}"},
    {.name = "the default publication", .option_name = "publication", .expected_value = "walrelay"},
    {.name = "the default retry timeout", .option_name = "give-up-after", .expected_value = "30000"},
    {.name = "the slot has no default value", .option_name = "slot", .expected_value = "NULL"},
    {.name = "a first start backfills all", .option_name = "backfill", .expected_value = "all"},
    {.name = "a value after the flag",
     .line = {.arguments = {"--slot", "a"}},
     .option_name = "slot",
     .expected_value = "a"},
    {.name = "a value after an equals sign",
     .line = {.arguments = {"--database=host=a port=1"}},
     .option_name = "database",
     .expected_value = "host=a port=1"},
    {.name = "the last flag applies",
     .line = {.arguments = {"--slot=a", "--slot=b"}},
     .option_name = "slot",
     .expected_value = "b"},
    {.name = "a variable overrides the default",
     .line = {.environment = {"WALRELAY_TOPIC=t"}},
     .option_name = "topic",
     .expected_value = "t"},
    {.name = "a flag overrides the variable",
     .line = {.arguments = {"--slot=a"}, .environment = {"WALRELAY_SLOT=b"}},
     .option_name = "slot",
     .expected_value = "a"},
    {.name = "an empty variable is unset",
     .line = {.environment = {"WALRELAY_PUBLICATION="}},
     .option_name = "publication",
     .expected_value = "walrelay"},
    {.name = "a variable with a longer name is ignored",
     .line = {.environment = {"WALRELAY_SLOTS=a"}},
     .option_name = "slot",
     .expected_value = "NULL"},
    {.name = "a string variable is not split at commas",
     .line = {.environment = {"WALRELAY_BROKERS=a:1,b:2"}},
     .option_name = "brokers",
     .expected_value = "a:1,b:2"},
    {.name = "a repeated flag makes a list",
     .line = {.arguments = {"--table=a", "--table", "b"}},
     .option_name = "table",
     .expected_value = "a|b|"},
    {.name = "a list's variable is split",
     .line = {.environment = {"WALRELAY_TABLE=a, b,,\nc"}},
     .option_name = "table",
     .expected_value = "a|b|c|"},
    {.name = "a list's flag replaces its variable",
     .line = {.arguments = {"--table=a"}, .environment = {"WALRELAY_TABLE=b"}},
     .option_name = "table",
     .expected_value = "a|"},
    {.name = "every spelling of a property",
     .line = {.arguments = {"-X", "a=1", "-Xb=2", "--kafka-property=c=3"}},
     .option_name = "kafka-property",
     .expected_value = "a=1|b=2|c=3|"},
    {.name = "properties accumulate, with flags last",
     .line = {.arguments = {"-Xa=2"}, .environment = {"WALRELAY_KAFKA_PROPERTY=a=1"}},
     .option_name = "kafka-property",
     .expected_value = "a=1|a=2|"},
    {.name = "a property keeps the commas of its value",
     .line = {.environment = {"WALRELAY_KAFKA_PROPERTY=debug=msg,eos, linger.ms=1"}},
     .option_name = "kafka-property",
     .expected_value = "debug=msg,eos|linger.ms=1|"},
    {.name = "a boolean flag consumes no argument",
     .line = {.arguments = {"--until-caught-up", "--slot=a"}},
     .option_name = "until-caught-up",
     .expected_value = "true"},
    {.name = "a boolean from a variable",
     .line = {.environment = {"WALRELAY_UNTIL_CAUGHT_UP=Yes"}},
     .option_name = "until-caught-up",
     .expected_value = "true"},
    {.name = "a flag disables a boolean",
     .line = {.arguments = {"--until-caught-up=false"}, .environment = {"WALRELAY_UNTIL_CAUGHT_UP=1"}},
     .option_name = "until-caught-up",
     .expected_value = "false"},
    {.name = "no backfill",
     .line = {.arguments = {"--backfill=none"}, .is_slot_create = true},
     .option_name = "backfill",
     .expected_value = "0"},
    {.name = "a backfill by age",
     .line = {.arguments = {"--backfill=24h"}, .is_slot_create = true},
     .option_name = "backfill",
     .expected_value = "86400000"},
    {.name = "run ignores another command's variable",
     .line = {.environment = {"WALRELAY_BACKFILL=none"}},
     .option_name = "backfill",
     .expected_value = "all"},
};

static const struct error_case {
    const char *name;
    struct command_line line;
    const char *expected_message;
    const char *expected_hint;
} error_cases[] = {
    {.name = "a misspelled flag",
     .line = {.arguments = {"--brokres=a"}},
     .expected_message = "unknown option --brokres",
     .expected_hint = "Did you mean --brokers?"},
    {.name = "a long flag with one dash",
     .line = {.arguments = {"-slot"}},
     .expected_message = "unknown option -slot",
     .expected_hint = "Did you mean --slot?"},
    {.name = "an unknown flag's value is not shown",
     .line = {.arguments = {"--zzz=secret"}},
     .expected_message = "unknown option --zzz",
     .expected_hint = "See `walrelay run --help`."},
    {.name = "an unexpected argument is not shown",
     .line = {.arguments = {"--slot=a", "postgresql://u:secret@h"}},
     .expected_message = "argument 2 after `run` is not an option",
     .expected_hint = "Put its flag before it, and quote a value that has spaces."},
    {.name = "another command's flag",
     .line = {.arguments = {"--backfill=all"}},
     .expected_message = "--backfill is not an option of `walrelay run`",
     .expected_hint = "See `walrelay --help` for the commands that accept it."},
    {.name = "no value at the end",
     .line = {.arguments = {"-X"}},
     .expected_message = "-X needs a value",
     .expected_hint = "Write -X KEY=VALUE."},
    {.name = "a flag is not a value",
     .line = {.arguments = {"--slot", "--table=a"}},
     .expected_message = "--slot needs a value",
     .expected_hint = "Write --slot NAME."},
    {.name = "an empty value",
     .line = {.arguments = {"--slot", " "}},
     .expected_message = "--slot is empty",
     .expected_hint = "Set a value, or omit it."},
    {.name = "a duration without a unit",
     .line = {.arguments = {"--retry-min=5"}},
     .expected_message = "--retry-min cannot be \"5\"",
     .expected_hint = DURATION_HINT},
    {.name = "an invalid variable is named",
     .line = {.environment = {"WALRELAY_RETRY_MAX=0s"}},
     .expected_message = "WALRELAY_RETRY_MAX cannot be \"0s\"",
     .expected_hint = DURATION_HINT},
    {.name = "an invalid boolean",
     .line = {.arguments = {"--until-caught-up=maybe"}},
     .expected_message = "--until-caught-up cannot be \"maybe\"",
     .expected_hint = "Write true or false."},
    {.name = "an invalid backfill",
     .line = {.arguments = {"--backfill=some"}, .is_slot_create = true},
     .expected_message = "--backfill cannot be \"some\"",
     .expected_hint = "Write all, none, or an age such as 30m, 24h or 7d."},
    {.name = "a header without a name",
     .line = {.arguments = {"--header=a:"}},
     .expected_message = "--header cannot be \"a:\"",
     .expected_hint = "Write COLUMN[:NAME]."},
    {.name = "a header without a column",
     .line = {.arguments = {"--header=:a"}},
     .expected_message = "--header cannot be \":a\"",
     .expected_hint = "Write COLUMN[:NAME]."},
};

static const struct variable_case {
    const char *name;
    char *assignment;
    const char *expected_message; /* nullptr when no warning is expected */
    const char *expected_hint;
} variable_cases[] = {
    {.name = "a misspelled variable",
     .assignment = "WALRELAY_DATABSE=secret",
     .expected_message = "WALRELAY_DATABSE is not a variable of walrelay, and has no effect",
     .expected_hint = "Did you mean WALRELAY_DATABASE?"},
    {.name = "a variable in lower case",
     .assignment = "WALRELAY_slot=a",
     .expected_message = "WALRELAY_slot is not a variable of walrelay, and has no effect",
     .expected_hint = "Did you mean WALRELAY_SLOT?"},
    {.name = "a valid variable causes no warning", .assignment = "WALRELAY_ROUTE_BY=a"},
    {.name = "a variable that Kubernetes sets causes no warning", .assignment = "WALRELAY_SERVICE_HOST=a"},
    {.name = "another program's variable causes no warning", .assignment = "DATABSE=a"},
};

static bool parse_command_line(const struct command_line *line, struct program_config *config, struct error *error) {
    struct invocation invocation = {
        .command_name = line->is_slot_create ? "slot create" : "run",
        .command_bit = line->is_slot_create ? COMMAND_BIT_SLOT_CREATE : COMMAND_BIT_RUN,
        .arguments = line->arguments,
        .environment = line->environment,
    };
    return arguments_parse(&invocation, config, error);
}

static void format_option_value(const struct option_definition *option, const struct program_config *config,
                                struct buffer *text) {
    const void *member = (const char *)config + option->offset;
    if (option->type == OPTION_STRING) {
        const char *value = *(const char *const *)member;
        buffer_append_string(text, value ? value : "NULL");
    } else if (option->type == OPTION_BOOLEAN) {
        buffer_append_string(text, *(const bool *)member ? "true" : "false");
    } else if (option_is_repeatable(option)) {
        const struct string_list *list = member;
        for (size_t i = 0; i < list->count; i++) buffer_printf(text, "%s|", list->items[i]);
    } else if (*(const uint64_t *)member == BACKFILL_ALL) {
        buffer_append_string(text, "all");
    } else {
        buffer_printf(text, "%" PRIu64, *(const uint64_t *)member);
    }
}

static void check_value(void **state) {
    const struct value_case *row = *state;
    struct program_config config;
    struct buffer text = {};
    struct error error;
    assert_true(parse_command_line(&row->line, &config, &error));
    format_option_value(option_find_by_name(row->option_name), &config, &text);
    assert_string_equal(buffer_get_string(&text), row->expected_value);
    buffer_free(&text);
    program_config_free(&config);
}

static void check_error(void **state) {
    const struct error_case *row = *state;
    struct program_config config;
    struct error error = {};
    assert_false(parse_command_line(&row->line, &config, &error));
    assert_error(&error, ERROR_USAGE, row->expected_message, row->expected_hint);
    program_config_free(&config);
}

static void check_variable(void **state) {
    const struct variable_case *row = *state;
    struct error warning = {};
    assert_int_equal(arguments_find_misspelled_variable((char *[]){row->assignment, nullptr}, &warning),
                     row->expected_message != nullptr);
    if (row->expected_message) assert_error(&warning, ERROR_USAGE, row->expected_message, row->expected_hint);
}

static void test_every_option_has_help_and_a_unique_name_and_member(void **) {
    for (size_t i = 0; i < option_count; i++) {
        const struct option_definition *option = &option_table[i];
        assert_non_null(option->help);
        assert_int_not_equal(option->commands, 0);
        assert_int_equal(option->value_name == nullptr, option->type == OPTION_BOOLEAN);
        assert_false(option->default_value && option->default_description);
        assert_int_equal(option->is_valid == nullptr, option->expected_format == nullptr);
        for (const struct option_definition *earlier = option_table; earlier < option; earlier++) {
            assert_string_not_equal(earlier->name, option->name);
            assert_int_not_equal(earlier->offset, option->offset);
            assert_false(option->short_name && option->short_name == earlier->short_name);
        }
    }
}

static void test_shared_options_reach_every_module(void **) {
    const struct command_line line = {
        .arguments = {"--aws-region=eu-west-1", "--time-column=at", "--exactly-once", "--message-prefix=outbox",
                      "--value-format=protobuf"},
    };
    struct program_config config;
    struct error error;
    assert_true(parse_command_line(&line, &config, &error));
    const struct pipeline_config *pipeline = &config.pipeline;
    assert_string_equal(pipeline->database.aws_region, "eu-west-1");
    assert_string_equal(pipeline->kafka.aws_region, "eu-west-1");
    assert_string_equal(pipeline->capture.time_column, "at");
    assert_string_equal(pipeline->record.outbox.time_column, "at");
    assert_true(pipeline->kafka.is_exactly_once && pipeline->source.is_exactly_once);
    assert_true(pipeline->capture.should_read_messages);
    assert_int_equal(pipeline->capture.tables.count, 0);
    assert_int_equal(pipeline->registry.schema_format, SCHEMA_FORMAT_PROTOBUF);
    assert_ptr_equal(pipeline->database.environment, line.environment);
    assert_ptr_equal(pipeline->kafka.environment, line.environment);
    assert_ptr_equal(pipeline->source.capture->record, &pipeline->record);
    program_config_free(&config);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, value_cases, check_value);
    SUITE_ADD_TABLE(&suite, error_cases, check_error);
    SUITE_ADD_TABLE(&suite, variable_cases, check_variable);
    SUITE_ADD(&suite, test_every_option_has_help_and_a_unique_name_and_member);
    SUITE_ADD(&suite, test_shared_options_reach_every_module);
    return suite_run(&suite, "arguments");
}
