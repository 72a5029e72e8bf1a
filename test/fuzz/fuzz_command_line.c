/* Fuzzes flags and variables. The input is one byte that selects the command, then tokens, each terminated by a NUL or
 * a tab. A token that starts with WALRELAY_ is a variable, and any other is an argument. No client is created, so no
 * connection is opened. */
#include <inttypes.h>
#include <stdio.h>

#include "fuzz.h"
#include "walrelay/config/arguments.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/postgres/table_name.h"
#include "walrelay/record/transform/topic_template.h"

#define PASSWORD "hunter2"

constexpr size_t MAX_TOKENS = 16;
/* The commands from COMMAND_BIT_RUN to COMMAND_BIT_DEAD_LETTERS_OTHER. */
constexpr unsigned FUZZED_COMMAND_COUNT = 5;

static void append_quoted_identifier(struct buffer *text, const char *identifier) {
    buffer_append_char(text, '"');
    for (; *identifier; identifier++) {
        if (*identifier == '"') buffer_append_char(text, '"');
        buffer_append_char(text, *identifier);
    }
    buffer_append_char(text, '"');
}

/* A table name that is parsed, quoted for SQL and parsed again is unchanged. */
static void check_table_name(const char *token) {
    struct table_name name;
    struct error error;
    if (!table_name_parse(token, &name, &error)) {
        assert_error_has_hint(&error, ERROR_USAGE);
        return;
    }
    struct buffer quoted = {};
    if (*name.schema.folded) {
        append_quoted_identifier(&quoted, name.schema.folded);
        buffer_append_char(&quoted, '.');
    }
    append_quoted_identifier(&quoted, name.table.folded);
    struct table_name reparsed;
    assert(table_name_parse(buffer_get_string(&quoted), &reparsed, &error));
    assert(strcmp(name.schema.folded, reparsed.schema.folded) == 0);
    assert(strcmp(name.table.folded, reparsed.table.folded) == 0);
    buffer_free(&quoted);
}

static void check_slot_names(const char *token) {
    char slot_name[NAME_SIZE];
    char staging_name[NAME_SIZE];
    struct error error;
    bool is_valid = slot_validate_name(token, &error);
    if (!is_valid) assert_error_has_hint(&error, ERROR_USAGE);
    slot_resolve_name(is_valid ? token : nullptr, token, slot_name);
    slot_get_staging_name(slot_name, staging_name);
    assert(!is_valid || strcmp(slot_name, token) == 0);
    assert(slot_validate_name(slot_name, &error) && slot_validate_name(staging_name, &error));
    assert(strcmp(slot_name, staging_name) != 0);
}

static void check_duration(const char *token) {
    uint64_t duration_ms;
    if (!string_parse_duration_ms(token, &duration_ms)) return;
    uint64_t unit_count = strtoull(token, nullptr, 10);
    assert(unit_count ? duration_ms >= unit_count && duration_ms % unit_count == 0 : duration_ms == 0);
    assert(duration_ms < INT64_MAX / 1000);
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64 "ms", duration_ms);
    uint64_t reparsed_ms;
    assert(string_parse_duration_ms(text, &reparsed_ms) && reparsed_ms == duration_ms);
}

static void check_topic_template(const char *template, const char *route) {
    struct buffer topic = {};
    struct error error;
    bool is_valid = topic_template_validate(template, &error);
    if (!is_valid) assert_error_has_hint(&error, ERROR_USAGE);
    assert(!is_valid || topic_template_expand(template, slice_from_string("y"), &topic, &error));
    if (topic_template_expand(template, slice_from_string(route), &topic, &error))
        assert_valid_topic_name(buffer_get_slice(&topic));
    else
        assert(error.kind == ERROR_UNDELIVERABLE);
    buffer_free(&topic);
}

static void check_connection_string(const char *token) {
    struct error error;
    if (connection_string_validate(token, &error)) return;
    assert_error_has_hint(&error, ERROR_USAGE);
    assert(!strstr(error.message, PASSWORD) && !strstr(error.hint, PASSWORD));
}

/* No spelling or alias of a property changes a value that the delivery guarantees depend on. */
static void check_kafka_properties(const struct kafka_config *config) {
    static const struct {
        const char *name;
        const char *expected_value;
    } properties[] = {
        {.name = "request.required.acks", .expected_value = "-1"},
        {.name = "enable.idempotence", .expected_value = "true"},
        {.name = "enable.gapless.guarantee", .expected_value = "true"},
        {.name = "message.timeout.ms", .expected_value = "0"},
        {.name = "message.send.max.retries", .expected_value = "2147483647"},
        {.name = "queuing.strategy", .expected_value = "fifo"},
        {.name = "delivery.report.only.error", .expected_value = "false"},
        {.name = "test.mock.num.brokers", .expected_value = "0"},
    };
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        char value[32];
        struct error error;
        if (!kafka_config_get_producer_property(config, properties[i].name, value, sizeof value, &error)) {
            assert_error_has_hint(&error, ERROR_USAGE);
            return;
        }
        assert(strcmp(value, properties[i].expected_value) == 0);
    }
}

static void check_config(const struct invocation *invocation, const struct program_config *config) {
    const struct pipeline_config *pipeline = &config->pipeline;
    assert(*pipeline->record.outbox.topic_template && *pipeline->capture.publication);
    assert(pipeline->capture.tables.count + pipeline->record.envelope.messages.prefixes.count > 0);
    assert(pipeline->source.give_up_after_ms > 0);
    assert(pipeline->retry.min_delay_ms > 0 && pipeline->retry.max_delay_ms > 0 &&
           pipeline->retry.blocked_delay_ms > 0);
    assert(!config->command.operand || invocation->accepts_operand);
    assert(!config->command.selects_all || invocation->command_bit == COMMAND_BIT_DEAD_LETTERS_RETRY);
    assert(!pipeline->source.should_force_drop || invocation->command_bit == COMMAND_BIT_SLOT_DROP);
    assert(!pipeline->source.should_stop_when_caught_up || invocation->command_bit == COMMAND_BIT_RUN);
    if (pipeline->kafka.properties.count > 0 || pipeline->kafka.brokers) check_kafka_properties(&pipeline->kafka);
}

static const char *get_string_option(const struct program_config *config, const struct option_definition *option) {
    return *(const char *const *)((const char *)config + option->offset);
}

static void check_flags_override_variables(struct invocation invocation, const struct program_config *config) {
    struct program_config flags_only;
    struct error error;
    invocation.environment = (char *const[]){nullptr};
    assert(arguments_parse(&invocation, &flags_only, &error));
    for (size_t i = 0; i < option_count; i++) {
        const struct option_definition *option = &option_table[i];
        if (option->type != OPTION_STRING || option->default_value) continue;
        const char *flag_value = get_string_option(&flags_only, option);
        assert(!flag_value || strcmp(flag_value, get_string_option(config, option)) == 0);
    }
    program_config_free(&flags_only);
}

static void check_invocation(const struct invocation *invocation) {
    struct program_config config;
    struct error error;
    if (arguments_find_misspelled_variable(invocation->environment, &error)) assert_error_has_hint(&error, ERROR_USAGE);
    if (arguments_parse(invocation, &config, &error)) {
        check_config(invocation, &config);
        check_flags_override_variables(*invocation, &config);
    } else {
        assert_error_has_hint(&error, ERROR_USAGE);
    }
    program_config_free(&config);
}

/* True when the input has an option whose file the parser reads, or the property whose files librdkafka loads when it
 * is set. */
static bool can_open_files(const uint8_t *data, size_t size) {
    static const char *const substrings[] = {"-config", "_CONFIG", "property-file", "PROPERTY_FILE",
                                             "plugin.library.paths"};
    for (size_t i = 0; i < COUNT_OF(substrings); i++)
        if (memmem(data, size, substrings[i], strlen(substrings[i]))) return true;
    return false;
}

static struct string_list split_tokens(const char *text, size_t size) {
    struct string_list tokens = {};
    for (size_t start = 0, end = 0; end <= size && tokens.count < MAX_TOKENS; end++) {
        if (end < size && text[end] && text[end] != '\t') continue;
        string_list_add(&tokens, slice_from_range(text + start, text + end));
        start = end + 1;
    }
    return tokens;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0 || can_open_files(data, size)) return 0;
    struct string_list tokens = split_tokens((const char *)data + 1, size - 1);
    if (tokens.count > 0) {
        check_table_name(tokens.items[0]);
        check_slot_names(tokens.items[0]);
        check_duration(tokens.items[0]);
        check_connection_string(tokens.items[0]);
        check_topic_template(tokens.items[0], tokens.count > 1 ? tokens.items[1] : nullptr);
    }

    char *arguments[MAX_TOKENS + 1] = {};
    char *environment[MAX_TOKENS + 1] = {};
    size_t argument_count = 0;
    size_t variable_count = 0;
    for (size_t i = 0; i < tokens.count; i++) {
        if (string_starts_with(tokens.items[i], VARIABLE_PREFIX))
            environment[variable_count++] = tokens.items[i];
        else
            arguments[argument_count++] = tokens.items[i];
    }
    enum command_bit command_bit = 1 << (data[0] % FUZZED_COMMAND_COUNT);
    check_invocation(&(struct invocation){
        .command_name = "command",
        .command_bit = command_bit,
        .accepts_operand = command_bit >= COMMAND_BIT_DEAD_LETTERS_RETRY,
        .arguments = arguments,
        .environment = environment,
    });
    string_list_free(&tokens);
    return 0;
}
