#include "walrelay/record/codec/avro_schema.h"

#include "walrelay/record/codec/json_parser.h"

constexpr uint32_t MAX_DECIMAL_PRECISION = 1000;
constexpr size_t MAX_FULL_NAME_LENGTH = 1000;

static const char *const type_names[] = {
    [AVRO_NULL] = "null",     [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",     [AVRO_LONG] = "long",
    [AVRO_FLOAT] = "float",   [AVRO_DOUBLE] = "double",   [AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",
    [AVRO_RECORD] = "record", [AVRO_ENUM] = "enum",       [AVRO_FIXED] = "fixed", [AVRO_ARRAY] = "array",
    [AVRO_MAP] = "map",       [AVRO_UNION] = "union",
};

struct logical_type_definition {
    const char *name;
    enum avro_type type; /* the type that it annotates */
    enum avro_logical_type logical_type;
    uint32_t scale;
};

static const struct logical_type_definition logical_types[] = {
    {.name = "decimal", .type = AVRO_BYTES, .logical_type = AVRO_LOGICAL_DECIMAL},
    {.name = "decimal", .type = AVRO_FIXED, .logical_type = AVRO_LOGICAL_DECIMAL},
    {.name = "uuid", .type = AVRO_STRING, .logical_type = AVRO_LOGICAL_UUID},
    {.name = "uuid", .type = AVRO_FIXED, .logical_type = AVRO_LOGICAL_UUID},
    {.name = "date", .type = AVRO_INT, .logical_type = AVRO_LOGICAL_DATE},
    {.name = "time-millis", .type = AVRO_INT, .logical_type = AVRO_LOGICAL_TIME, .scale = 3},
    {.name = "time-micros", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_TIME, .scale = 6},
    {.name = "timestamp-millis", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_TIMESTAMP, .scale = 3},
    {.name = "timestamp-micros", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_TIMESTAMP, .scale = 6},
    {.name = "timestamp-nanos", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_TIMESTAMP, .scale = 9},
    {.name = "local-timestamp-millis", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_LOCAL_TIMESTAMP, .scale = 3},
    {.name = "local-timestamp-micros", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_LOCAL_TIMESTAMP, .scale = 6},
    {.name = "local-timestamp-nanos", .type = AVRO_LONG, .logical_type = AVRO_LOGICAL_LOCAL_TIMESTAMP, .scale = 9},
};

struct schema_parser {
    struct arena *arena;
    struct member_list named_types; /* by full name */
    struct error *error;
};

/* Returns a null value when `object` has no such attribute. */
static const struct value *get_attribute(const struct value *object, const char *name) {
    return value_get_member(object, slice_from_string(name), 0);
}

static bool is_string_equal(const struct value *value, const char *expected) {
    return value->type == VALUE_STRING && slice_equals(value->text, slice_from_string(expected));
}

static bool parse_non_negative_integer(const struct value *value, uint32_t *result) {
    uint64_t number;
    if (value->type != VALUE_INT32 || !slice_parse_u64(value->text, &number)) return false;
    *result = (uint32_t)number;
    return true;
}

/* The message ends with `reason` and the quoted `name`. Returns false. */
static bool reject_schema(struct schema_parser *parser, const char *reason, struct slice name) {
    return error_set(parser->error, ERROR_ACTION_REQUIRED, "invalid Avro schema: %s \"%.*s\"", reason,
                     SLICE_FORMAT_ARGS(name));
}

static struct avro_schema *create_schema(struct schema_parser *parser, enum avro_type type) {
    struct avro_schema *schema = ARENA_NEW(parser->arena, struct avro_schema, 1);
    *schema = (struct avro_schema){.type = type, .type_name = type_names[type]};
    return schema;
}

/* A name that contains a dot is already a full name; a leading dot selects the null namespace. */
static struct slice get_full_name(struct schema_parser *parser, struct slice name, struct slice namespace) {
    if (name.len && *name.ptr == '.') return (struct slice){.ptr = name.ptr + 1, .len = name.len - 1};
    if (namespace.len == 0 || memchr(name.ptr, '.', name.len)) return name;
    return slice_from_string(
        arena_printf(parser->arena, "%.*s.%.*s", (int)namespace.len, namespace.ptr, (int)name.len, name.ptr));
}

static bool parse_decimal_attributes(const struct value *json, struct avro_schema *schema) {
    if (!parse_non_negative_integer(get_attribute(json, "precision"), &schema->precision)) return false;
    const struct value *scale = get_attribute(json, "scale");
    if (scale->type != VALUE_NULL && !parse_non_negative_integer(scale, &schema->scale)) return false;
    if (schema->precision == 0 || schema->scale > schema->precision) return false;
    schema->precision = (uint32_t)min_u64(schema->precision, MAX_DECIMAL_PRECISION);
    return true;
}

/* An unknown or invalid logical type is ignored, as the specification requires. */
static void apply_logical_type(const struct value *json, struct avro_schema *schema) {
    const struct value *name = get_attribute(json, "logicalType");
    for (size_t i = 0; i < COUNT_OF(logical_types); i++) {
        const struct logical_type_definition *definition = &logical_types[i];
        if (definition->type != schema->type || !is_string_equal(name, definition->name)) continue;
        bool is_fixed_uuid = definition->logical_type == AVRO_LOGICAL_UUID && schema->type == AVRO_FIXED;
        if (is_fixed_uuid && schema->fixed_size != AVRO_UUID_BYTES) return;
        schema->scale = definition->scale;
        if (definition->logical_type == AVRO_LOGICAL_DECIMAL && !parse_decimal_attributes(json, schema)) return;
        schema->logical_type = definition->logical_type;
        schema->type_name = definition->name;
        return;
    }
}

static struct avro_schema *parse_schema(struct schema_parser *parser, const struct value *json, struct slice namespace);

static bool parse_field(struct schema_parser *parser, const struct value *json, struct slice namespace,
                        struct avro_schema *record) {
    const struct value *name = get_attribute(json, "name");
    if (name->type != VALUE_STRING || member_list_find(&record->members, name->text, 0))
        return reject_schema(parser, "a field's name is missing or repeated:", name->text);

    struct avro_field *field = ARENA_NEW(parser->arena, struct avro_field, 1);
    /* get_attribute could not tell a default of null from no default. */
    const struct member *default_member = member_list_find(&json->members, slice_from_string("default"), 0);
    field->default_value = default_member ? default_member->item : nullptr;
    const struct value *aliases = get_attribute(json, "aliases");
    if (aliases->type == VALUE_ARRAY) field->aliases = aliases->members;
    member_list_put(&record->members, parser->arena, name->text, field);
    field->schema = parse_schema(parser, get_attribute(json, "type"), namespace);
    return field->schema != nullptr;
}

static bool parse_record_fields(struct schema_parser *parser, const struct member_list *fields, struct slice full_name,
                                struct avro_schema *record) {
    const char *last_dot = memrchr(full_name.ptr, '.', full_name.len);
    struct slice namespace = slice_from_range(full_name.ptr, last_dot ? last_dot : full_name.ptr);
    for (uint32_t i = 0; i < fields->count; i++) {
        const struct value *field = fields->entries[i].item;
        if (field->type != VALUE_STRUCT) return reject_schema(parser, "a field is not an object in", full_name);
        if (!parse_field(parser, field, namespace, record)) return false;
    }
    return true;
}

static bool parse_enum_symbols(struct schema_parser *parser, const struct member_list *symbols, struct slice full_name,
                               struct avro_schema *schema) {
    for (uint32_t i = 0; i < symbols->count; i++) {
        struct value *symbol = symbols->entries[i].item;
        if (symbol->type != VALUE_STRING || member_list_find(&schema->members, symbol->text, 0))
            return reject_schema(parser, "a symbol is repeated or not a string in", full_name);
        member_list_put(&schema->members, parser->arena, symbol->text, symbol);
    }
    return true;
}

/* Completes a record, an enum or a fixed. Its name is registered first, so that a record can refer to itself. */
static bool parse_named_type(struct schema_parser *parser, const struct value *json, struct slice namespace,
                             struct avro_schema *schema) {
    const struct value *name = get_attribute(json, "name");
    if (name->type != VALUE_STRING)
        return reject_schema(parser, "the name is missing for type", slice_from_string(schema->type_name));
    const struct value *own_namespace = get_attribute(json, "namespace");
    if (own_namespace->type == VALUE_STRING) namespace = own_namespace->text;
    struct slice full_name = get_full_name(parser, name->text, namespace);
    if (full_name.len > MAX_FULL_NAME_LENGTH)
        return reject_schema(parser, "a name has more than 1000 bytes:", full_name);
    member_list_put(&parser->named_types, parser->arena, full_name, schema);

    if (schema->type == AVRO_FIXED) {
        if (parse_non_negative_integer(get_attribute(json, "size"), &schema->fixed_size)) return true;
        return reject_schema(parser, "the size is missing for", full_name);
    }
    const struct value *members = get_attribute(json, schema->type == AVRO_ENUM ? "symbols" : "fields");
    if (members->type != VALUE_ARRAY)
        return reject_schema(parser, "the list of fields or symbols is missing for", full_name);
    if (schema->type == AVRO_ENUM) return parse_enum_symbols(parser, &members->members, full_name, schema);
    return parse_record_fields(parser, &members->members, full_name, schema);
}

/* Resolves the name of a primitive type, or of a named type that is already defined. */
static struct avro_schema *resolve_type_name(struct schema_parser *parser, const struct value *name,
                                             struct slice namespace) {
    for (enum avro_type type = AVRO_NULL; type <= AVRO_STRING; type++)
        if (is_string_equal(name, type_names[type])) return create_schema(parser, type);
    if (name->type == VALUE_STRING) {
        const struct member *named_type =
            member_list_find(&parser->named_types, get_full_name(parser, name->text, namespace), 0);
        if (!named_type) named_type = member_list_find(&parser->named_types, name->text, 0);
        if (named_type) return named_type->item;
    }
    reject_schema(parser, "undefined type", name->text);
    return nullptr;
}

/* Finds the type that an object's "type" attribute names. A union has no name. */
static bool find_builtin_type(const struct value *name, enum avro_type *result) {
    if (is_string_equal(name, "error")) {
        *result = AVRO_RECORD;
        return true;
    }
    for (enum avro_type type = AVRO_NULL; type < AVRO_UNION; type++) {
        if (!is_string_equal(name, type_names[type])) continue;
        *result = type;
        return true;
    }
    return false;
}

static struct avro_schema *parse_object(struct schema_parser *parser, const struct value *json,
                                        struct slice namespace) {
    const struct value *type_attribute = get_attribute(json, "type");
    enum avro_type type;
    if (!find_builtin_type(type_attribute, &type)) return parse_schema(parser, type_attribute, namespace);

    struct avro_schema *schema = create_schema(parser, type);
    if (type == AVRO_ARRAY || type == AVRO_MAP) {
        schema->items = parse_schema(parser, get_attribute(json, type == AVRO_MAP ? "values" : "items"), namespace);
        return schema->items ? schema : nullptr;
    }
    bool is_named_type = type == AVRO_RECORD || type == AVRO_ENUM || type == AVRO_FIXED;
    if (is_named_type && !parse_named_type(parser, json, namespace, schema)) return nullptr;
    apply_logical_type(json, schema);
    return schema;
}

static struct avro_schema *parse_union(struct schema_parser *parser, const struct value *json, struct slice namespace) {
    struct avro_schema *schema = create_schema(parser, AVRO_UNION);
    for (uint32_t i = 0; i < json->members.count; i++) {
        struct avro_schema *branch = parse_schema(parser, json->members.entries[i].item, namespace);
        if (!branch) return nullptr;
        if (branch->type == AVRO_UNION) {
            reject_schema(parser, "a union contains another union:", json->text);
            return nullptr;
        }
        member_list_append(&schema->members, parser->arena, branch);
    }
    return schema;
}

/* `namespace` is that of the innermost enclosing named type. Returns nullptr on failure. */
static struct avro_schema *parse_schema(struct schema_parser *parser, const struct value *json,
                                        struct slice namespace) {
    if (json->type == VALUE_STRUCT) return parse_object(parser, json, namespace);
    if (json->type == VALUE_ARRAY) return parse_union(parser, json, namespace);
    return resolve_type_name(parser, json, namespace);
}

const struct avro_schema *avro_schema_parse(struct arena *arena, const struct string_list *texts, struct error *error) {
    struct schema_parser parser = {.arena = arena, .error = error};
    const struct avro_schema *schema = nullptr;
    for (size_t i = 0; i < texts->count; i++) {
        struct value *json = ARENA_NEW(arena, struct value, 1);
        if (json_parse_document(arena, arena_copy(arena, slice_from_string(texts->items[i])), json) != JSON_PARSED) {
            error_set(error, ERROR_ACTION_REQUIRED,
                      "invalid Avro schema: the text is not JSON, or is nested too deeply");
            return nullptr;
        }
        schema = parse_schema(&parser, json, (struct slice){});
        if (!schema) return nullptr;
    }
    return schema;
}
