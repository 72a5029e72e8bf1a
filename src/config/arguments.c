#include "walrelay/config/arguments.h"

#include <ctype.h>
#include <stdlib.h>

#include "walrelay/base/suggestion.h"
#include "walrelay/config/file_loader.h"

constexpr char PROPERTY_NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyz0123456789._";

struct argument_parser {
    const struct invocation *invocation;
    char *const *next_argument;
    struct program_config *config;
    bool *is_set; /* indexed like option_table */
    struct error *error;
};

static const struct option_definition *find_option_by_short_name(char short_name) {
    if (!short_name) return nullptr;
    for (size_t i = 0; i < option_count; i++)
        if (option_table[i].short_name == short_name) return &option_table[i];
    return nullptr;
}

/* Returns the name of the option that `name` is most likely a misspelling of, or nullptr. */
static const char *suggest_option_name(const char *name) {
    struct suggestion suggestion = {.input = name};
    for (size_t i = 0; i < option_count; i++) suggestion_add_candidate(&suggestion, option_table[i].name);
    return suggestion.best_candidate;
}

static bool reject_unknown_flag(const struct argument_parser *parser, const char *flag) {
    const char *suggested_name = suggest_option_name(flag + strspn(flag, "-"));
    error_set(parser->error, ERROR_USAGE, "unknown option %s", flag);
    if (suggested_name) return error_set_hint(parser->error, "Did you mean --%s?", suggested_name);
    return error_set_hint(parser->error, "See `walrelay %s --help`.", parser->invocation->command_name);
}

/* `value` is the text attached to the flag. When it is nullptr, the next argument is consumed as the value. */
static bool apply_flag(struct argument_parser *parser, const struct option_definition *option, const char *flag,
                       const char *value) {
    if (!(option->commands & parser->invocation->command_bit)) {
        error_set(parser->error, ERROR_USAGE, "%s is not an option of `walrelay %s`", flag,
                  parser->invocation->command_name);
        return error_set_hint(parser->error, "See `walrelay --help` for the commands that accept it.");
    }
    if (!value && option->type == OPTION_BOOLEAN) value = "true";
    if (!value && *parser->next_argument && !string_starts_with(*parser->next_argument, "--"))
        value = *parser->next_argument++;
    if (!value) {
        error_set(parser->error, ERROR_USAGE, "%s needs a value", flag);
        return error_set_hint(parser->error, "Write %s %s.", flag, option->value_name);
    }
    parser->is_set[option_get_index(option)] = true;
    return option_set_value(option, flag, slice_from_string(value), parser->config, parser->error);
}

/* Accepts "--name", "--name=value", "-X", "-Xvalue" and "-X=value". */
static bool parse_flag(struct argument_parser *parser, const char *argument) {
    const struct option_definition *option = find_option_by_short_name(argument[1]);
    const char *flag_end = argument + (option ? strlen("-X") : strcspn(argument, "="));
    const char *flag = arena_copy(&parser->config->arena, slice_from_range(argument, flag_end)).ptr;
    if (string_starts_with(flag, "--")) option = option_find_by_name(flag + strlen("--"));
    if (!option) return reject_unknown_flag(parser, flag);

    const char *value = nullptr;
    if (*flag_end) value = *flag_end == '=' ? flag_end + 1 : flag_end;
    return apply_flag(parser, option, flag, value);
}

static bool parse_operand(struct argument_parser *parser, const char *argument) {
    const struct invocation *invocation = parser->invocation;
    if (invocation->accepts_operand && !parser->config->command.operand) {
        parser->config->command.operand = arena_copy_string(&parser->config->arena, argument);
        return true;
    }
    /* The message omits the argument, which may be a URI with a password. */
    error_set(parser->error, ERROR_USAGE, "argument %td after `%s` is not an option",
              parser->next_argument - invocation->arguments, invocation->command_name);
    return error_set_hint(parser->error, "Put its flag before it, and quote a value that has spaces.");
}

static bool parse_next_argument(struct argument_parser *parser) {
    const char *argument = *parser->next_argument++;
    /* The operand is an event id: it may be a negative number, or any text after "--". */
    if (strcmp(argument, "--") == 0 && parser->invocation->accepts_operand) {
        if (!*parser->next_argument) return true;
        const char *operand = *parser->next_argument++;
        return parse_operand(parser, operand);
    }
    bool is_flag = argument[0] == '-' && !isdigit((unsigned char)argument[1]);
    return is_flag ? parse_flag(parser, argument) : parse_operand(parser, argument);
}

static bool starts_with_assignment(const char *text) {
    const char *name = text + strspn(text, " ");
    size_t name_length = strspn(name, PROPERTY_NAME_CHARACTERS);
    return name_length > 0 && name[name_length] == '=';
}

/* Returns the length of the first value in `text`, the contents of the option's variable. The value of an assignment
 * may contain commas, so a comma separates assignments only when "name=" follows it. */
static size_t get_item_length(const struct option_definition *option, const char *text) {
    if (!option_is_repeatable(option)) return strlen(text);
    size_t length = strcspn(text, ",\n");
    if (option->type == OPTION_LIST) return length;
    while (text[length] == ',' && !starts_with_assignment(text + length + 1))
        length += 1 + strcspn(text + length + 1, ",\n");
    return length;
}

static bool parse_variable(struct argument_parser *parser, const struct option_definition *option) {
    if (!(option->commands & parser->invocation->command_bit)) return true;
    char variable_name[VARIABLE_NAME_SIZE];
    option_format_variable_name(option, variable_name);
    const char *text = environment_find_variable(parser->invocation->environment, variable_name);
    while (text && *text) {
        struct slice item = {.ptr = text, .len = get_item_length(option, text)};
        text += item.len;
        if (*text) text++;
        if (slice_trim(item).len == 0) continue;
        if (!option_set_value(option, variable_name, item, parser->config, parser->error)) return false;
        parser->is_set[option_get_index(option)] = true;
    }
    return true;
}

static bool parse_flags_and_variables(struct argument_parser *parser) {
    /* Assignments accumulate and a later one overrides an earlier one, so their variables are read before the flags. */
    for (size_t i = 0; i < option_count; i++)
        if (option_table[i].type == OPTION_ASSIGNMENTS && !parse_variable(parser, &option_table[i])) return false;
    while (*parser->next_argument)
        if (!parse_next_argument(parser)) return false;
    for (size_t i = 0; i < option_count; i++)
        if (!parser->is_set[i] && !parse_variable(parser, &option_table[i])) return false;
    return true;
}

static bool apply_defaults(struct argument_parser *parser) {
    /* A pipeline that relays logical messages needs no table, so --message-prefix suppresses the default one. */
    if (parser->config->pipeline.record.envelope.messages.prefixes.count > 0)
        parser->is_set[option_get_index(option_find_by_name("table"))] = true;
    for (size_t i = 0; i < option_count; i++) {
        const struct option_definition *option = &option_table[i];
        if (parser->is_set[i] || !option->default_value) continue;
        struct slice value = slice_from_string(option->default_value);
        if (!option_set_value(option, option->name, value, parser->config, parser->error)) return false;
    }
    return true;
}

bool arguments_parse(const struct invocation *invocation, struct program_config *config, struct error *error) {
    *config = (struct program_config){};
    struct argument_parser parser = {
        .invocation = invocation,
        .next_argument = invocation->arguments,
        .config = config,
        .is_set = ARENA_NEW(&config->arena, bool, option_count),
        .error = error,
    };
    if (!parse_flags_and_variables(&parser)) return false;
    struct option_overrides overrides = {.config = config, .is_set = parser.is_set};
    if (!file_loader_load(&overrides, invocation->environment, error)) return false;
    if (!apply_defaults(&parser)) return false;
    program_config_link_modules(config, invocation->environment);
    return true;
}

/* `variable_name` starts with VARIABLE_PREFIX. */
static bool detect_misspelling(const char *variable_name, struct error *warning) {
    char *option_name = memory_copy_string(variable_name + strlen(VARIABLE_PREFIX));
    for (char *character = option_name; *character; character++)
        if (*character == '_') *character = '-';
    const char *suggested_name = suggest_option_name(option_name);
    free(option_name);
    if (!suggested_name) return false;

    char expected_name[VARIABLE_NAME_SIZE];
    option_format_variable_name(option_find_by_name(suggested_name), expected_name);
    if (strcmp(expected_name, variable_name) == 0) return false;
    error_set(warning, ERROR_USAGE, "%s is not a variable of walrelay, and has no effect", variable_name);
    error_set_hint(warning, "Did you mean %s?", expected_name);
    return true;
}

bool arguments_find_misspelled_variable(char *const *environment, struct error *warning) {
    for (; *environment; environment++) {
        if (!string_starts_with(*environment, VARIABLE_PREFIX)) continue;
        char *variable_name = memory_copy_substring(*environment, strcspn(*environment, "="));
        bool is_misspelled = detect_misspelling(variable_name, warning);
        free(variable_name);
        if (is_misspelled) return true;
    }
    return false;
}
