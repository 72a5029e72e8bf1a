#include "walrelay/record/transform/literal.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "walrelay/record/codec/datetime.h"
#include "walrelay/record/codec/float_format.h"

static constexpr int64_t MILLISECONDS_PER_SECOND = 1000;

struct datetime_format {
    const char *pattern; /* Each 0 matches any digit. */
    const char *schema_name;
    enum value_type value_type;
    enum logical_type logical_type;
};

static const struct datetime_format datetime_formats[] = {
    {.pattern = "0000-00-00",
     .schema_name = CONNECT_DATA_PACKAGE "Date",
     .value_type = VALUE_INT32,
     .logical_type = LOGICAL_DATE},
    {.pattern = "00:00:00.000Z",
     .schema_name = CONNECT_DATA_PACKAGE "Time",
     .value_type = VALUE_INT32,
     .logical_type = LOGICAL_TIME},
    {.pattern = "0000-00-00T00:00:00.000Z",
     .schema_name = CONNECT_DATA_PACKAGE "Timestamp",
     .value_type = VALUE_INT64,
     .logical_type = LOGICAL_TIMESTAMP},
};

static struct datum create_datum(const struct schema *schema, struct slice text) {
    return (struct datum){.schema = schema, .value = {.type = schema->type, .text = text}};
}

static struct schema *create_logical_schema(struct arena *arena, enum value_type value_type,
                                            enum logical_type logical_type, const char *name) {
    struct schema *schema = schema_create(arena, value_type, false);
    schema->logical_type = logical_type;
    schema->name = schema_name_create(arena, nullptr, slice_from_string(name));
    schema->version = slice_from_string("1");
    return schema;
}

static struct slice format_integer(struct arena *arena, int64_t number) {
    return slice_from_string(arena_printf(arena, "%" PRId64, number));
}

static enum value_type get_narrowest_integer_type(int64_t number) {
    if (number >= INT8_MIN && number <= INT8_MAX) return VALUE_INT8;
    if (number >= INT16_MIN && number <= INT16_MAX) return VALUE_INT16;
    if (number >= INT32_MIN && number <= INT32_MAX) return VALUE_INT32;
    return VALUE_INT64;
}

/* An integer outside the range of int64_t is a decimal of scale 0. */
static struct datum parse_big_integer(struct arena *arena, const char *literal) {
    struct schema *schema = create_logical_schema(arena, VALUE_BYTES, LOGICAL_DECIMAL, CONNECT_DATA_PACKAGE "Decimal");
    schema->metadata_json = "\"parameters\":{\"scale\":\"0\"}";
    const char *digits = literal + strspn(literal, "+-0");
    return create_datum(schema, slice_from_string(arena_printf(arena, "%s%s", *literal == '-' ? "-" : "", digits)));
}

static bool parse_number(struct arena *arena, const char *literal, struct datum *datum) {
    char *end;
    long double number = strtold(literal, &end);
    /* strtold also accepts hexadecimal, "inf" and "nan", which Connect does not. */
    if (end == literal || *end || literal[strspn(literal, "+-.eE0123456789")]) return false;
    if (number >= (long double)INT64_MIN && number <= (long double)INT64_MAX && truncl(number) == number) {
        int64_t integer = (int64_t)number;
        *datum = create_datum(schema_create(arena, get_narrowest_integer_type(integer), false),
                              format_integer(arena, integer));
        return true;
    }
    if (!strpbrk(literal, ".eE")) {
        *datum = parse_big_integer(arena, literal);
        return true;
    }
    if (fabsl(number) > DBL_MAX) return false;
    bool is_single_precision = fabsl(number) <= FLT_MAX;
    *datum = create_datum(schema_create(arena, is_single_precision ? VALUE_FLOAT : VALUE_DOUBLE, false),
                          float_format_nearest(arena, slice_from_string(literal), is_single_precision));
    return true;
}

static bool matches_pattern(const char *pattern, const char *text) {
    size_t i = 0;
    for (; pattern[i]; i++) {
        bool is_match = pattern[i] == '0' ? isdigit((unsigned char)text[i]) : pattern[i] == text[i];
        if (!is_match) return false;
    }
    return text[i] == '\0';
}

static const struct datetime_format *find_datetime_format(const char *literal) {
    for (size_t i = 0; i < COUNT_OF(datetime_formats); i++)
        if (matches_pattern(datetime_formats[i].pattern, literal)) return &datetime_formats[i];
    return nullptr;
}

static bool parse_datetime(struct arena *arena, const char *literal, struct datum *datum) {
    const struct datetime_format *format = find_datetime_format(literal);
    if (!format) return false;
    /* PostgreSQL's format has a space instead of the T, and no Z. */
    char *postgres_text = arena_printf(arena, "%.*s", (int)strcspn(literal, "Z"), literal);
    char *separator = strchr(postgres_text, 'T');
    if (separator) *separator = ' ';

    struct datetime datetime;
    int64_t units;
    if (!datetime_parse_postgres(slice_from_string(postgres_text), &datetime)) return false;
    if (!datetime_to_epoch_units(&datetime, MILLISECONDS_PER_SECOND, &units)) return false;
    if (format->logical_type == LOGICAL_DATE) units = datetime_get_epoch_days(&datetime);
    *datum = create_datum(create_logical_schema(arena, format->value_type, format->logical_type, format->schema_name),
                          format_integer(arena, units));
    return true;
}

struct datum literal_parse(struct arena *arena, const char *literal) {
    struct datum datum;
    if (parse_number(arena, literal, &datum)) return datum;
    if (parse_datetime(arena, literal, &datum)) return datum;
    bool is_boolean = strcmp(literal, "true") == 0 || strcmp(literal, "false") == 0;
    return create_datum(schema_create(arena, is_boolean ? VALUE_BOOLEAN : VALUE_STRING, false),
                        slice_from_string(literal));
}
