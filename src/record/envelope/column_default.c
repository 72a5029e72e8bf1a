#include "walrelay/record/envelope/column_default.h"

#include <ctype.h>
#include <strings.h>

#include "walrelay/base/strings.h"
#include "walrelay/record/envelope/type_mapping.h"

#define DIGITS "0123456789"

struct default_rule {
    uint32_t type_oid;
    const char *function_placeholder; /* The default that Debezium reports if the expression is a function call. */
    const char *literal_characters;   /* The characters that a literal may contain, or nullptr for any. */
};

/* Debezium reads the defaults of only these types, and of enums. */
static const struct default_rule default_rules[] = {
    {.type_oid = TYPE_TEXT, .function_placeholder = ""},
    {.type_oid = TYPE_VARCHAR, .function_placeholder = ""},
    {.type_oid = TYPE_BPCHAR, .function_placeholder = ""},
    {.type_oid = TYPE_XML, .function_placeholder = ""},
    {.type_oid = TYPE_JSON, .function_placeholder = "{}"},
    {.type_oid = TYPE_JSONB, .function_placeholder = "{}"},
    {.type_oid = TYPE_BOOL, .function_placeholder = "false"},
    {.type_oid = TYPE_BIT, .function_placeholder = "0", .literal_characters = "01"},
    {.type_oid = TYPE_VARBIT, .function_placeholder = "0", .literal_characters = "01"},
    {.type_oid = TYPE_INT2, .function_placeholder = "0", .literal_characters = "-" DIGITS},
    {.type_oid = TYPE_INT4, .function_placeholder = "0", .literal_characters = "-" DIGITS},
    {.type_oid = TYPE_INT8, .function_placeholder = "0", .literal_characters = "-" DIGITS},
    {.type_oid = TYPE_NUMERIC, .function_placeholder = "0.0", .literal_characters = "-." DIGITS},
    {.type_oid = TYPE_FLOAT4, .function_placeholder = "0", .literal_characters = "-+.e" DIGITS},
    {.type_oid = TYPE_FLOAT8, .function_placeholder = "0", .literal_characters = "-+.e" DIGITS},
    {.type_oid = TYPE_UUID,
     .function_placeholder = "00000000-0000-0000-0000-000000000000",
     .literal_characters = "-abcdef" DIGITS},
    {.type_oid = TYPE_DATE, .function_placeholder = "1970-01-01"},
    {.type_oid = TYPE_TIME, .function_placeholder = "00:00:00"},
    {.type_oid = TYPE_TIMESTAMP, .function_placeholder = "1970-01-01"},
    {.type_oid = TYPE_TIMESTAMPTZ, .function_placeholder = "1970-01-01"},
};

static const struct default_rule *find_default_rule(uint32_t type_oid) {
    for (size_t i = 0; i < COUNT_OF(default_rules); i++)
        if (default_rules[i].type_oid == type_oid) return &default_rules[i];
    return nullptr;
}

static bool is_function_call(const char *expression) {
    static const char *const datetime_keywords[] = {"current_timestamp", "current_time", "current_date", "localtime",
                                                    "localtimestamp"};
    for (size_t i = 0; i < COUNT_OF(datetime_keywords); i++)
        if (strcasecmp(expression, datetime_keywords[i]) == 0) return true;
    const char *name = *expression == '(' ? expression + 1 : expression;
    const char *name_end = name;
    while (isalnum((unsigned char)*name_end) || *name_end == '_' || *name_end == '.') name_end++;
    return name_end > name && *name_end == '(';
}

/* Returns the first quoted literal of `expression`, unquoted; otherwise `expression` itself, or nullptr for a NULL. */
static const char *extract_literal(struct arena *arena, const char *expression) {
    const char *opening_quote = strchr(expression, '\'');
    if (!opening_quote) return string_starts_with(expression, "NULL::") ? nullptr : expression;
    char *literal = arena_allocate(arena, strlen(opening_quote));
    size_t length = 0;
    for (const char *cursor = opening_quote + 1; *cursor; cursor++) {
        if (*cursor == '\'') {
            /* Two consecutive quotes encode one quote; an unpaired quote ends the literal. */
            cursor++;
            if (*cursor != '\'') break;
        }
        literal[length++] = *cursor;
    }
    return literal;
}

static bool is_valid_literal(const struct default_rule *rule, const char *literal) {
    if (!rule || !rule->literal_characters) return true;
    return *literal && literal[strspn(literal, rule->literal_characters)] == '\0';
}

struct column_default column_default_parse(struct arena *arena, const struct column *column) {
    const char *expression = column->default_expression;
    if (!expression) return (struct column_default){};
    const struct default_rule *rule = find_default_rule(column->type_oid);
    bool is_enum_literal = column->enum_labels && *expression == '\'';
    if (!rule && !is_enum_literal) return (struct column_default){};
    if (rule && is_function_call(expression))
        return (struct column_default){.text = slice_from_string(rule->function_placeholder)};

    const char *literal = extract_literal(arena, expression);
    if (!literal || !is_valid_literal(rule, literal)) return (struct column_default){};
    /* A constant starts with a quote or a digit, or is true or false. */
    return (struct column_default){
        .text = slice_from_string(literal),
        .is_constant = strchr("'" DIGITS "tf", *expression) != nullptr,
    };
}
