#include "walrelay/base/utf8.h"
#include "walrelay/record/codec/avro.h"
#include "walrelay/record/codec/avro_scalars.h"
#include "walrelay/record/codec/json_writer.h"

/* Backtracking through nested unions of similar records could take exponential time, so the work has a budget of steps
 * that grows with the payload. */
constexpr uint64_t BASE_STEP_BUDGET = 100'000;
constexpr uint64_t STEPS_PER_BYTE = 64;
/* A default costs steps but has no bytes in the payload, so up to this many are refunded for each. */
constexpr uint64_t MAX_REFUND_PER_DEFAULT = 64;
/* These two limits on the path keep the reason in an error message from being truncated. */
constexpr size_t MAX_PATH_SEGMENTS = 16;
constexpr size_t MAX_DISPLAYED_NAME_BYTES = 60;

/* A field, an array element, or (with neither member set) a map value. A map's key is not shown, as it may be private.
 */
struct path_segment {
    struct slice field_name;
    uint32_t element_number; /* the index plus 1 */
};

/* A union tries its branches in turn, so recording a failure must be cheap. It is formatted only at the end. */
struct encoding_failure {
    const char *reason;
    const char *expected_type;                   /* may be nullptr */
    struct path_segment path[MAX_PATH_SEGMENTS]; /* innermost first */
    size_t path_length;                          /* may exceed MAX_PATH_SEGMENTS */
};

struct avro_encoder {
    struct arena *scratch;
    struct buffer *out;
    uint64_t remaining_steps;
    uint64_t refunded_steps; /* the sum of the refunds; a failed union branch reverts its own */
    int depth;
    bool is_in_default;    /* the current value comes from the schema, not from the payload */
    bool is_limit_reached; /* of steps, depth or size: no other union branch is tried */
    struct encoding_failure failure;
};

/* Replaces any earlier failure. Returns false. */
static bool set_failure(struct avro_encoder *encoder, const char *reason, const char *expected_type) {
    encoder->failure.reason = reason;
    encoder->failure.expected_type = expected_type;
    encoder->failure.path_length = 0;
    return false;
}

/* Adds the next enclosing segment to the failure's path. Returns false. */
static bool add_failure_segment(struct avro_encoder *encoder, struct path_segment segment) {
    struct encoding_failure *failure = &encoder->failure;
    if (failure->path_length < MAX_PATH_SEGMENTS) failure->path[failure->path_length] = segment;
    failure->path_length++;
    return false;
}

static void consume_steps(struct avro_encoder *encoder, uint64_t step_count) {
    encoder->remaining_steps -= min_u64(encoder->remaining_steps, step_count);
}

static const char *describe_value_type(enum value_type type) {
    switch (type) {
    case VALUE_NULL:
        return "is null";
    case VALUE_STRING:
        return "is a string";
    case VALUE_BOOLEAN:
        return "is a boolean";
    case VALUE_ARRAY:
        return "is an array";
    case VALUE_STRUCT:
        return "is an object";
    default:
        return "is a number";
    }
}

static bool encode_value(struct avro_encoder *encoder, const struct avro_schema *schema, const struct value *value);

/* Finds the member of `object` for a field, by its name or an alias. An alias that names another field is ignored. */
static const struct member *find_field_member(const struct member_list *fields, uint32_t field_index,
                                              const struct value *object) {
    const struct avro_field *field = fields->entries[field_index].item;
    const struct member *member = member_list_find(&object->members, fields->entries[field_index].name, field_index);
    for (uint32_t i = 0; !member && i < field->aliases.count; i++) {
        const struct value *alias = field->aliases.entries[i].item;
        if (!member_list_find(fields, alias->text, 0)) member = member_list_find(&object->members, alias->text, 0);
    }
    return member;
}

/* Encodes the field's default. A field without a default is encoded as null, because applications omit null members
 * whether or not the schema declares that default. */
static bool encode_missing_field(struct avro_encoder *encoder, const struct avro_field *field) {
    static const struct value null_value = {.type = VALUE_NULL};
    bool was_in_default = encoder->is_in_default;
    uint64_t steps_before = encoder->remaining_steps;
    encoder->is_in_default = true;
    bool is_encoded = encode_value(encoder, field->schema, field->default_value ? field->default_value : &null_value);
    encoder->is_in_default = was_in_default;
    if (!was_in_default) {
        uint64_t refund = min_u64(steps_before - encoder->remaining_steps, MAX_REFUND_PER_DEFAULT);
        encoder->remaining_steps += refund;
        encoder->refunded_steps += refund;
    }
    if (is_encoded || encoder->is_limit_reached) return is_encoded;
    if (field->default_value)
        return set_failure(encoder, "is missing, and its default does not match its type", nullptr);
    return set_failure(encoder, "is missing, and has no default", nullptr);
}

static bool encode_record(struct avro_encoder *encoder, const struct avro_schema *schema, const struct value *object) {
    const struct member_list *fields = &schema->members;
    bool *is_member_used = ARENA_NEW(encoder->scratch, bool, object->members.count + 1);
    for (uint32_t i = 0; i < fields->count; i++) {
        const struct avro_field *field = fields->entries[i].item;
        const struct member *member = find_field_member(fields, i, object);
        if (member) is_member_used[member - object->members.entries] = true;
        bool is_encoded =
            member ? encode_value(encoder, field->schema, member->item) : encode_missing_field(encoder, field);
        if (!is_encoded)
            return add_failure_segment(encoder, (struct path_segment){.field_name = fields->entries[i].name});
    }
    for (uint32_t i = 0; i < object->members.count; i++) {
        if (is_member_used[i]) continue;
        set_failure(encoder, "is not in the schema", nullptr);
        return add_failure_segment(encoder, (struct path_segment){.field_name = object->members.entries[i].name});
    }
    return true;
}

/* Writes all items as one block, followed by the empty block that ends the array or map. */
static bool encode_array_or_map(struct avro_encoder *encoder, const struct avro_schema *schema,
                                const struct member_list *items) {
    bool is_map = schema->type == AVRO_MAP;
    if (items->count > 0) avro_append_long(encoder->out, items->count);
    for (uint32_t i = 0; i < items->count; i++) {
        if (is_map && avro_append_string(encoder->out, items->entries[i].name) != nullptr)
            return set_failure(encoder, "has a key that is not valid Unicode", nullptr);
        if (!encode_value(encoder, schema->items, items->entries[i].item))
            return add_failure_segment(encoder, (struct path_segment){.element_number = is_map ? 0 : i + 1});
    }
    avro_append_long(encoder->out, 0);
    return true;
}

/* These branches are tried last, because they can accept a value by coincidence: many words are also valid base64, and
 * a float only approximates the short numbers that it accepts. */
static bool is_low_priority_branch(const struct avro_schema *branch) {
    if (branch->logical_type != AVRO_LOGICAL_NONE) return false;
    return branch->type == AVRO_BYTES || branch->type == AVRO_FIXED || branch->type == AVRO_FLOAT;
}

/* On failure, removes the branch's output and charges the steps that its defaults had refunded. */
static bool try_union_branch(struct avro_encoder *encoder, const struct avro_schema *branch, uint32_t branch_index,
                             const struct value *value) {
    size_t length_before = encoder->out->len;
    uint64_t refunded_before = encoder->refunded_steps;
    avro_append_long(encoder->out, branch_index);
    if (encode_value(encoder, branch, value)) return true;
    buffer_truncate(encoder->out, length_before);
    consume_steps(encoder, encoder->refunded_steps - refunded_before);
    encoder->refunded_steps = refunded_before;
    return false;
}

/* Uses the first branch that accepts `value`. For a default, that is strictly in the schema's order. */
static bool encode_union(struct avro_encoder *encoder, const struct member_list *branches, const struct value *value) {
    size_t attempt_count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < branches->count && !encoder->is_limit_reached; i++) {
            const struct avro_schema *branch = branches->entries[i].item;
            int branch_pass = !encoder->is_in_default && is_low_priority_branch(branch) ? 1 : 0;
            if (branch_pass != pass || !avro_accepts_value_type(branch, value->type)) continue;
            if (try_union_branch(encoder, branch, i, value)) return true;
            attempt_count++;
        }
    }
    /* With one candidate branch, that branch's failure is the more precise one. */
    if (attempt_count == 1 || encoder->is_limit_reached) return false;
    if (attempt_count > 1) return set_failure(encoder, "matches no branch of its union", nullptr);
    return set_failure(encoder, describe_value_type(value->type), "a union without that type");
}

static bool encode_by_type(struct avro_encoder *encoder, const struct avro_schema *schema, const struct value *value) {
    if (schema->type == AVRO_UNION) return encode_union(encoder, &schema->members, value);
    if (!avro_accepts_value_type(schema, value->type))
        return set_failure(encoder, describe_value_type(value->type), schema->type_name);
    if (schema->type == AVRO_RECORD) return encode_record(encoder, schema, value);
    if (schema->items) return encode_array_or_map(encoder, schema, &value->members);

    consume_steps(encoder, value->text.len);
    const char *reason = avro_append_scalar(schema, value, encoder->is_in_default, encoder->scratch, encoder->out);
    if (reason) return set_failure(encoder, reason, schema->type_name);
    return true;
}

static bool encode_value(struct avro_encoder *encoder, const struct avro_schema *schema, const struct value *value) {
    bool is_too_large = encoder->out->len > MAX_ENCODED_BYTES;
    encoder->is_limit_reached = is_too_large || encoder->remaining_steps == 0 || encoder->depth == AVRO_MAX_DEPTH;
    if (is_too_large) return set_failure(encoder, "makes the encoded value too large", nullptr);
    if (encoder->is_limit_reached)
        return set_failure(encoder, "exceeds the encoder's step or depth limit, through nested unions or defaults",
                           nullptr);

    consume_steps(encoder, 1 + (uint64_t)value->members.count);
    encoder->depth++;
    bool is_encoded = encode_by_type(encoder, schema, value);
    encoder->depth--;
    return is_encoded;
}

static void append_path_segment(struct buffer *path, const struct path_segment *segment) {
    if (segment->element_number > 0) {
        buffer_printf(path, "[%u]", segment->element_number - 1);
        return;
    }
    struct slice name = segment->field_name;
    if (!name.ptr || !utf8_is_valid(name)) name = slice_from_string("*");
    buffer_printf(path, ".%.*s", (int)slice_get_truncated_length(name, MAX_DISPLAYED_NAME_BYTES), name.ptr);
}

/* Formats the failure, as in "payload.items[2].price is a string; the schema has double". Returns false. */
static bool set_encoding_error(const struct encoding_failure *failure, struct error *error) {
    struct buffer message = {};
    buffer_append_string(&message, failure->path_length > MAX_PATH_SEGMENTS ? "payload.." : "payload");
    for (size_t i = min_u64(failure->path_length, MAX_PATH_SEGMENTS); i > 0; i--)
        append_path_segment(&message, &failure->path[i - 1]);
    buffer_printf(&message, " %s", failure->reason);
    if (failure->expected_type) buffer_printf(&message, "; the schema has %s", failure->expected_type);
    error_set(error, ERROR_UNDELIVERABLE, "%s", buffer_get_string(&message));
    buffer_free(&message);
    return false;
}

bool avro_encode_json(const struct avro_schema *schema, struct slice json, struct arena *scratch, struct buffer *out,
                      struct error *error) {
    struct value document;
    enum json_parse_result result = json_parse_document(scratch, json, &document);
    if (result == JSON_TOO_DEEP) return json_set_parse_error(result, "the payload", error);
    if (result != JSON_PARSED) return error_set(error, ERROR_UNDELIVERABLE, "the payload is not JSON");

    struct avro_encoder encoder = {
        .scratch = scratch, .out = out, .remaining_steps = BASE_STEP_BUDGET + STEPS_PER_BYTE * json.len};
    if (!encode_value(&encoder, schema, &document)) return set_encoding_error(&encoder.failure, error);
    return true;
}
