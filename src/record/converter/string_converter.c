/* The two converters that write a value as text: StringConverter, which uses Java's toString, and
 * SimpleHeaderConverter, which uses the JSON-like text of Connect's Values.convertToString. */
#include <stdlib.h>
#include <time.h>

#include "walrelay/base/encoding.h"
#include "walrelay/record/codec/datetime.h"
#include "walrelay/record/codec/decimals.h"
#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/converter_registry.h"

static constexpr int MILLISECONDS_PER_SECOND = 1000;

enum text_style {
    STYLE_JAVA,    /* StringConverter */
    STYLE_CONNECT, /* SimpleHeaderConverter */
};

/* `digits` is not NUL-terminated, so the end of `output` serves as temporary space. */
static int64_t parse_integer(struct buffer *output, struct slice digits) {
    size_t start = output->len;
    buffer_append(output, digits);
    int64_t number = strtoll(output->data + start, nullptr, 10);
    buffer_truncate(output, start);
    return number;
}

/* Connect holds a date, a time and a timestamp alike as a java.util.Date, and selects the format by the value alone. */
static void append_date(struct buffer *output, enum text_style style, enum logical_type logical_type,
                        struct slice digits) {
    int64_t epoch_ms = parse_integer(output, digits) * (logical_type == LOGICAL_DATE ? MILLISECONDS_PER_DAY : 1);
    int fraction_ms = (int)((epoch_ms % MILLISECONDS_PER_SECOND + MILLISECONDS_PER_SECOND) % MILLISECONDS_PER_SECOND);
    time_t epoch_seconds = (epoch_ms - fraction_ms) / MILLISECONDS_PER_SECOND;
    bool is_whole_day = epoch_ms >= MILLISECONDS_PER_DAY && epoch_ms % MILLISECONDS_PER_DAY == 0;

    const char *format = "%Y-%m-%dT%H:%M:%S";
    if (style == STYLE_JAVA)
        format = "%a %b %d %H:%M:%S UTC %Y";
    else if (is_whole_day)
        format = "%Y-%m-%d";
    else if (epoch_ms < MILLISECONDS_PER_DAY)
        format = "%H:%M:%S";
    struct tm fields;
    char text[64];
    size_t length = strftime(text, sizeof text, format, gmtime_r(&epoch_seconds, &fields));
    buffer_append(output, (struct slice){.ptr = text, .len = length});
    if (style == STYLE_CONNECT && !is_whole_day) buffer_printf(output, ".%03dZ", fraction_ms);
}

static void append_value(struct buffer *output, enum text_style style, const struct schema *schema,
                         const struct value *value, bool is_nested);

static void append_array(struct buffer *output, enum text_style style, const struct schema *schema,
                         const struct value *array) {
    buffer_append_char(output, '[');
    for (uint32_t i = 0; i < array->members.count && output->len <= MAX_ENCODED_BYTES; i++) {
        if (i > 0) buffer_append_string(output, style == STYLE_JAVA ? ", " : ",");
        append_value(output, style, schema->items, array->members.entries[i].item, true);
    }
    buffer_append_char(output, ']');
}

static void append_struct(struct buffer *output, enum text_style style, const struct schema *schema,
                          const struct value *object) {
    buffer_append_string(output, style == STYLE_JAVA ? "Struct{" : "{");
    size_t fields_start = output->len;
    for (uint32_t i = 0; i < schema->fields.count && output->len <= MAX_ENCODED_BYTES; i++) {
        const struct member *field = &schema->fields.entries[i];
        const struct value *value = value_get_member(object, field->name, i);
        if (value->type == VALUE_NULL && style == STYLE_JAVA) continue;
        if (output->len > fields_start) buffer_append_char(output, ',');
        if (style == STYLE_JAVA) {
            buffer_append(output, field->name);
            buffer_append_char(output, '=');
        } else {
            buffer_append_quoted(output, field->name, '"');
            buffer_append_char(output, ':');
        }
        append_value(output, style, field->item, value, true);
    }
    buffer_append_char(output, '}');
}

/* Where Java would print the address of an object, such as a byte array, this function writes its content. */
static void append_value(struct buffer *output, enum text_style style, const struct schema *schema,
                         const struct value *value, bool is_nested) {
    enum logical_type logical_type = schema->logical_type;
    bool is_quoted = is_nested && style == STYLE_CONNECT;
    bool is_same_as_json = value->type == VALUE_NULL ||
                           (logical_type == LOGICAL_VARIABLE_SCALE_DECIMAL && style == STYLE_CONNECT) ||
                           (value->type == VALUE_BYTES && logical_type == LOGICAL_NONE && is_quoted);
    if (is_same_as_json)
        json_append_value(output, schema, value, false);
    else if (logical_type == LOGICAL_DECIMAL || logical_type == LOGICAL_VARIABLE_SCALE_DECIMAL)
        decimal_append_text(output, value->text);
    else if (logical_type != LOGICAL_NONE)
        append_date(output, style, logical_type, value->text);
    else if (value->type == VALUE_BYTES)
        buffer_append_base64(output, value->text);
    else if (value->type == VALUE_ARRAY)
        append_array(output, style, schema, value);
    else if (value->type == VALUE_STRUCT)
        append_struct(output, style, schema, value);
    else if (value->type == VALUE_STRING && is_quoted)
        buffer_append_quoted(output, value->text, '"');
    else
        buffer_append(output, value->text);
}

static struct slice encode_text(enum text_style style, const struct datum *datum, struct buffer *output) {
    const struct value *value = &datum->value;
    if (value->type == VALUE_NULL || value->type == VALUE_STRING) return value->text;
    buffer_reset(output);
    append_value(output, style, datum->schema, value, false);
    return buffer_get_slice(output);
}

static const struct property_definition string_properties[] = {
    {.key = "encoding", .description = "selects the character encoding, which must be UTF-8"},
    {.key = "converter.encoding", .description = "selects the character encoding, which must be UTF-8"},
    {},
};

static struct converter create_string_converter(const struct converter_declaration *declaration,
                                                const struct converter_load_context *) {
    property_get_choice(declaration->properties, "encoding", STRING_ARRAY("UTF-8", "UTF8"));
    property_get_choice(declaration->properties, "converter.encoding", STRING_ARRAY("UTF-8", "UTF8"));
    return (struct converter){.class = &string_converter_class};
}

static enum poll_result encode_string(const struct converter *, struct converter_context *, const struct datum *datum,
                                      struct buffer *output, struct slice *bytes, struct error *) {
    *bytes = schema_is_plain_bytes(datum->schema) ? datum->value.text : encode_text(STYLE_JAVA, datum, output);
    return POLL_DONE;
}

const struct converter_class string_converter_class = {
    .class_names = STRING_ARRAY("StringConverter", "String"),
    .properties = string_properties,
    .create_converter = create_string_converter,
    .encode_datum = encode_string,
};

static struct converter create_simple_header_converter(const struct converter_declaration *,
                                                       const struct converter_load_context *) {
    return (struct converter){.class = &simple_header_converter_class};
}

static enum poll_result encode_simple_header(const struct converter *, struct converter_context *,
                                             const struct datum *datum, struct buffer *output, struct slice *bytes,
                                             struct error *) {
    *bytes = encode_text(STYLE_CONNECT, datum, output);
    return POLL_DONE;
}

const struct converter_class simple_header_converter_class = {
    .class_names = STRING_ARRAY("SimpleHeaderConverter"),
    .properties = (const struct property_definition[]){{}},
    .create_converter = create_simple_header_converter,
    .encode_datum = encode_simple_header,
};
