#include "walrelay/base/cursor.h"
#include "walrelay/base/utf8.h"
#include "walrelay/record/codec/avro.h"

/* A value can be encoded in zero bytes, so a short payload can declare any number of them. A budget of visited values
 * bounds the work. */
constexpr uint64_t BASE_STEP_BUDGET = 100'000;
constexpr uint64_t STEPS_PER_BYTE = 64;

struct avro_validator {
    struct cursor cursor;
    uint64_t remaining_steps;
    struct slice field_name; /* of the innermost field being read */
};

/* Reads a zigzag varint, and fails the cursor when it has more bytes or bits than a `bit_count`-bit integer needs,
 * because Avro readers disagree on the value of such a number. */
static int64_t read_integer(struct avro_validator *validator, size_t bit_count) {
    struct cursor *cursor = &validator->cursor;
    const char *start = cursor->position;
    uint64_t zigzag = cursor_read_varint(cursor);
    if (cursor->has_failed) return 0;
    size_t bits_before_last_byte = (size_t)(cursor->position - start - 1) * 7;
    uint8_t last_byte = (uint8_t)cursor->position[-1];
    cursor->has_failed =
        bits_before_last_byte >= bit_count || last_byte >> min_u64(bit_count - bits_before_last_byte, 7);
    return (int64_t)(zigzag >> 1 ^ (0 - (zigzag & 1)));
}

static struct slice read_length_prefixed(struct avro_validator *validator) {
    return cursor_read_bytes(&validator->cursor, (size_t)read_integer(validator, 64));
}

static bool validate_value(struct avro_validator *validator, const struct avro_schema *schema, int depth);

/* Arrays and maps are sequences of blocks. A block with a negative count also states its size in bytes, which must be
 * correct because a reader may use it to skip the block. */
static bool validate_blocks(struct avro_validator *validator, const struct avro_schema *schema, int depth) {
    for (;;) {
        int64_t count = read_integer(validator, 64);
        if (count == 0) return true;
        int64_t stated_size = count < 0 ? read_integer(validator, 64) : 0;
        const char *start = validator->cursor.position;
        uint64_t item_count = count < 0 ? 0 - (uint64_t)count : (uint64_t)count;
        for (uint64_t i = 0; i < item_count; i++) {
            if (schema->type == AVRO_MAP && !utf8_is_valid(read_length_prefixed(validator))) return false;
            if (!validate_value(validator, schema->items, depth)) return false;
        }
        if (count < 0 && validator->cursor.position - start != stated_size) return false;
    }
}

static bool validate_record(struct avro_validator *validator, const struct member_list *fields, int depth) {
    struct slice enclosing_field_name = validator->field_name;
    for (uint32_t i = 0; i < fields->count; i++) {
        const struct avro_field *field = fields->entries[i].item;
        validator->field_name = fields->entries[i].name;
        if (!validate_value(validator, field->schema, depth)) return false;
    }
    validator->field_name = enclosing_field_name;
    return true;
}

static bool validate_enum_or_union(struct avro_validator *validator, const struct avro_schema *schema, int depth) {
    int64_t index = read_integer(validator, 32);
    if (index < 0 || index >= schema->members.count) return false;
    return schema->type == AVRO_ENUM || validate_value(validator, schema->members.entries[index].item, depth);
}

/* The caller checks whether the cursor has failed. */
static bool validate_by_type(struct avro_validator *validator, const struct avro_schema *schema, int depth) {
    switch (schema->type) {
    case AVRO_NULL:
        return true;
    case AVRO_BOOLEAN:
        return cursor_read_u8(&validator->cursor) <= 1;
    case AVRO_INT:
    case AVRO_LONG:
        read_integer(validator, schema->type == AVRO_INT ? 32 : 64);
        return true;
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        cursor_read_bytes(&validator->cursor, schema->type == AVRO_FLOAT ? sizeof(float) : sizeof(double));
        return true;
    case AVRO_FIXED:
        cursor_read_bytes(&validator->cursor, schema->fixed_size);
        return true;
    case AVRO_BYTES:
        read_length_prefixed(validator);
        return true;
    case AVRO_STRING:
        return utf8_is_valid(read_length_prefixed(validator));
    case AVRO_RECORD:
        return validate_record(validator, &schema->members, depth);
    case AVRO_ARRAY:
    case AVRO_MAP:
        return validate_blocks(validator, schema, depth);
    case AVRO_ENUM:
    case AVRO_UNION:
        return validate_enum_or_union(validator, schema, depth);
    }
    return false;
}

static bool validate_value(struct avro_validator *validator, const struct avro_schema *schema, int depth) {
    if (validator->remaining_steps == 0 || depth >= AVRO_MAX_DEPTH) return false;
    validator->remaining_steps--;
    return validate_by_type(validator, schema, depth + 1) && !validator->cursor.has_failed;
}

bool avro_validate_bytes(const struct avro_schema *schema, struct slice bytes, struct error *error) {
    struct avro_validator validator = {
        .cursor = cursor_from_slice(bytes),
        .remaining_steps = BASE_STEP_BUDGET + STEPS_PER_BYTE * bytes.len,
        .field_name = slice_from_string("payload"),
    };
    if (!validate_value(&validator, schema, 0))
        return error_set(error, ERROR_UNDELIVERABLE, "the payload is not in this schema's encoding, at field %.*s",
                         SLICE_FORMAT_ARGS(validator.field_name));
    if (validator.cursor.remaining_bytes > 0)
        return error_set(error, ERROR_UNDELIVERABLE, "the payload has %zu trailing bytes after the schema's last field",
                         validator.cursor.remaining_bytes);
    return true;
}
