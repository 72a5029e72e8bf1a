#include "walrelay/record/codec/schema_inference.h"

struct inference_state {
    struct arena *arena;
    const struct json_expansion_config *config;
    struct schema *scalar_schemas[VALUE_ARRAY]; /* by type; created on demand, shared and never modified */
    struct schema *empty_array_items; /* the element schema of an empty array: string, until a merge replaces it */
    bool has_failed;
    bool needs_validation; /* some array's element schema was not derived from every element */
};

static struct schema *infer_value_schema(struct inference_state *inference, const struct value *value,
                                         const struct schema_name *name);

static struct schema *get_scalar_schema(struct inference_state *inference, enum value_type type) {
    if (!inference->scalar_schemas[type]) inference->scalar_schemas[type] = schema_create(inference->arena, type, true);
    return inference->scalar_schemas[type];
}

static bool are_schemas_equal(const struct schema *a, const struct schema *b) {
    if (a == b) return true;
    if (a->type != b->type || a->is_optional != b->is_optional || a->fields.count != b->fields.count) return false;
    for (uint32_t i = 0; i < a->fields.count; i++) {
        const struct member *a_field = &a->fields.entries[i];
        const struct member *b_field = &b->fields.entries[i];
        if (!slice_equals(a_field->name, b_field->name) || !are_schemas_equal(a_field->item, b_field->item))
            return false;
    }
    return !a->items || are_schemas_equal(a->items, b->items);
}

/* Adds the fields of `source` to `target`, and returns the merged schema. A bytes schema represents a JSON null, so any
 * other type replaces it. Other conflicts keep the type of `target`, and is_valid_value rejects them later. */
static struct schema *merge_schemas(struct inference_state *inference, struct schema *target, struct schema *source) {
    if (target == inference->empty_array_items) return source;
    if (target->type != source->type) return target->type == VALUE_BYTES ? source : target;
    if (target->items) target->items = merge_schemas(inference, target->items, source->items);
    for (uint32_t i = 0; i < source->fields.count; i++) {
        const struct member *field = &source->fields.entries[i];
        struct member *existing = member_list_find(&target->fields, field->name, i);
        if (existing)
            existing->item = merge_schemas(inference, existing->item, field->item);
        else
            member_list_put(&target->fields, inference->arena, field->name, field->item);
    }
    return target;
}

/* Returns the merged schema of the objects among `elements`. */
static struct schema *infer_object_elements(struct inference_state *inference, const struct member_list *elements,
                                            const struct schema_name *name) {
    struct schema *merged = nullptr;
    for (uint32_t i = 0; i < elements->count && !inference->has_failed; i++) {
        const struct value *element = elements->entries[i].item;
        if (element->type != VALUE_STRUCT) continue;
        struct schema *element_schema = infer_value_schema(inference, element, name);
        if (!merged) merged = element_schema;
        if (are_schemas_equal(merged, element_schema)) continue;
        merged = merge_schemas(inference, merged, element_schema);
        merged->is_optional = false;
        inference->needs_validation = true;
    }
    return merged;
}

/* Returns the schema of an array's `elements`, or nullptr when there is none. */
static struct schema *infer_elements(struct inference_state *inference, const struct member_list *elements,
                                     const struct schema_name *name) {
    if (elements->count == 0) {
        if (!inference->empty_array_items)
            inference->empty_array_items = schema_create(inference->arena, VALUE_STRING, true);
        return inference->empty_array_items;
    }
    const struct value *sample = elements->entries[0].item; /* the first element that is not null, if any */
    for (uint32_t i = 1; i < elements->count; i++) {
        const struct value *element = elements->entries[i].item;
        if (sample->type == VALUE_NULL) sample = element;
        inference->has_failed |= element->type != VALUE_NULL && element->type != sample->type;
    }
    if (sample->type == VALUE_STRUCT) return infer_object_elements(inference, elements, name);
    inference->needs_validation |= sample->type == VALUE_ARRAY;
    return infer_value_schema(inference, sample, nullptr);
}

static struct schema *infer_array_schema(struct inference_state *inference, const struct member_list *elements,
                                         const struct schema_name *name) {
    if (elements->count == 0 && !inference->config->should_keep_empty_arrays) return nullptr;
    struct schema *items = infer_elements(inference, elements, name);
    if (!items) {
        inference->has_failed = true;
        return nullptr;
    }
    struct schema *array = schema_create(inference->arena, VALUE_ARRAY, true);
    array->items = items;
    return array;
}

static struct schema *infer_object_schema(struct inference_state *inference, const struct member_list *members,
                                          const struct schema_name *name) {
    struct schema *object = schema_create(inference->arena, VALUE_STRUCT, true);
    object->name = name;
    for (uint32_t i = 0; i < members->count && !inference->has_failed; i++) {
        const struct member *member = &members->entries[i];
        const struct value *value = member->item;
        bool is_container = value->type == VALUE_ARRAY || value->type == VALUE_STRUCT;
        const struct schema_name *field_name =
            is_container ? schema_name_create(inference->arena, name, member->name) : nullptr;
        struct schema *field = infer_value_schema(inference, value, field_name);
        if (!field) continue;
        inference->has_failed |= member->name.len == 0; /* Connect rejects an empty field name */
        member_list_put(&object->fields, inference->arena, member->name, field);
    }
    return object;
}

/* Returns nullptr for a value that is omitted, and sometimes on failure. */
static struct schema *infer_value_schema(struct inference_state *inference, const struct value *value,
                                         const struct schema_name *name) {
    switch (value->type) {
    case VALUE_NULL:
        return inference->config->should_keep_nulls ? get_scalar_schema(inference, VALUE_BYTES) : nullptr;
    case VALUE_ARRAY:
        return infer_array_schema(inference, &value->members, name);
    case VALUE_STRUCT:
        return infer_object_schema(inference, &value->members, name);
    case VALUE_BIG_INTEGER:
        inference->has_failed = true;
        return nullptr;
    default:
        return get_scalar_schema(inference, value->type);
    }
}

/* True when writing `value` with `schema` loses nothing. A nullptr `schema` omits the value. */
static bool is_valid_value(const struct schema *schema, const struct value *value) {
    if (!schema) return value->type == VALUE_NULL || (value->type == VALUE_ARRAY && value->members.count == 0);
    if (value->type != schema->type) return value->type == VALUE_NULL && schema->is_optional;
    for (uint32_t i = 0; i < value->members.count; i++) {
        const struct member *member = &value->members.entries[i];
        const struct member *field = schema->items ? nullptr : member_list_find(&schema->fields, member->name, i);
        if (!is_valid_value(field ? field->item : schema->items, member->item)) return false;
    }
    return true;
}

const struct schema *schema_infer_from_json(struct arena *arena, const struct value *object,
                                            const struct schema_name *name,
                                            const struct json_expansion_config *config) {
    struct inference_state inference = {.arena = arena, .config = config};
    const struct schema *schema = infer_value_schema(&inference, object, name);
    if (inference.has_failed) return nullptr;
    if (inference.needs_validation && !is_valid_value(schema, object)) return nullptr;
    return schema;
}
