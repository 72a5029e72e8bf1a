#include "walrelay/model/relation.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#include "walrelay/base/encoding.h"
#include "walrelay/base/strings.h"

struct relation *relation_create(const char *schema, const char *name) {
    struct relation *relation = memory_allocate(1, sizeof *relation);
    *relation = (struct relation){
        .schema = memory_copy_string(schema),
        .name = memory_copy_string(name),
        .reference_count = 1,
    };
    return relation;
}

struct column *relation_add_column(struct relation *relation, const char *name, uint32_t type_oid) {
    relation->columns = memory_reallocate(relation->columns, (relation->column_count + 1) * sizeof *relation->columns);
    struct column *column = &relation->columns[relation->column_count++];
    *column = (struct column){.name = memory_copy_string(name), .type_oid = type_oid, .type_modifier = -1};
    return column;
}

/* Gives write access to the reference count and the plan. That is valid because relation_create allocates every
 * relation as a modifiable object. */
static struct relation *get_mutable_relation(const struct relation *relation) {
    return (struct relation *)relation;
}

struct relation *relation_retain(const struct relation *relation) {
    struct relation *retained = get_mutable_relation(relation);
    assert(retained->reference_count > 0);
    retained->reference_count++;
    return retained;
}

static void destroy_relation(struct relation *relation) {
    if (relation->plan) relation->destroy_plan(relation->plan);
    for (size_t i = 0; i < relation->column_count; i++) {
        free(relation->columns[i].name);
        free(relation->columns[i].enum_labels);
        free(relation->columns[i].default_expression);
    }
    free(relation->columns);
    free(relation->schema);
    free(relation->name);
    free(relation);
}

void relation_release(const struct relation *relation) {
    if (!relation) return;
    struct relation *released = get_mutable_relation(relation);
    assert(released->reference_count > 0);
    released->reference_count--;
    if (released->reference_count == 0) destroy_relation(released);
}

void relation_set_plan(const struct relation *relation, void *plan, void (*destroy_plan)(void *plan)) {
    assert(!relation->plan);
    struct relation *owner = get_mutable_relation(relation);
    owner->plan = plan;
    owner->destroy_plan = destroy_plan;
}

bool relation_is_logical_message(const struct relation *relation) {
    return strcmp(relation->schema, MESSAGE_SCHEMA) == 0 && strcmp(relation->name, MESSAGE_TABLE) == 0;
}

int relation_find_column(const struct relation *relation, const char *name) {
    for (size_t i = 0; i < relation->column_count; i++)
        if (strcmp(relation->columns[i].name, name) == 0) return (int)i;
    return NO_COLUMN;
}

int relation_find_column_normalized(const struct relation *relation, const char *name) {
    int index = relation_find_column(relation, name);
    if (index != NO_COLUMN) return index;
    for (size_t i = 0; i < relation->column_count; i++) {
        if (!string_equals_normalized(relation->columns[i].name, name)) continue;
        if (index != NO_COLUMN) return AMBIGUOUS_COLUMN;
        index = (int)i;
    }
    return index;
}

static bool has_type_details(const struct column *column) {
    return column->type_modifier >= 0 || column->element_type_oid || column->is_unsupported || column->is_required ||
           column->enum_labels || column->default_expression;
}

void column_serialize_type(const struct column *column, struct buffer *text) {
    buffer_reset(text);
    buffer_printf(text, "%" PRIu32, column->type_oid);
    if (!has_type_details(column)) return;
    long labels_length = column->enum_labels ? (long)strlen(column->enum_labels) : -1;
    buffer_printf(text, " %" PRId32 " %" PRIu32 " %d %d %ld ", column->type_modifier, column->element_type_oid,
                  column->is_unsupported, column->is_required, labels_length);
    buffer_append_string(text, column->enum_labels);
    buffer_append_string(text, column->default_expression);
}

void column_deserialize_type(struct column *column, const char *text) {
    char *remaining;
    column->type_oid = (uint32_t)strtoul(text, &remaining, 10);
    if (*remaining == '\0') return;
    column->type_modifier = (int32_t)strtol(remaining, &remaining, 10);
    column->element_type_oid = (uint32_t)strtoul(remaining, &remaining, 10);
    column->is_unsupported = strtol(remaining, &remaining, 10) != 0;
    column->is_required = strtol(remaining, &remaining, 10) != 0;
    long labels_length = strtol(remaining, &remaining, 10);
    if (*remaining == ' ') remaining++;
    if (labels_length >= 0) {
        /* An operator can edit the stored text, so labels_length may exceed what remains. */
        column->enum_labels = memory_copy_substring(remaining, strnlen(remaining, (size_t)labels_length));
        remaining += strlen(column->enum_labels);
    }
    if (*remaining != '\0') column->default_expression = memory_copy_string(remaining);
}

/* Decodes eight hexadecimal digits into four bytes, with the arithmetic of hex_decode_digit on one 64-bit word. */
static void decode_eight_hex_digits(const char *digits, char *output) {
    uint64_t word;
    memcpy(&word, digits, sizeof word);
    word = le64toh(word);
    word = (word & 0x0f0f0f0f0f0f0f0f) + 9 * (word >> 6 & 0x0101010101010101);
    word = (word << 4 | word >> 8) & 0x00ff00ff00ff00ff;
    word = (word | word >> 8) & 0x0000ffff0000ffff;
    uint32_t bytes = htole32((uint32_t)(word | word >> 16));
    memcpy(output, &bytes, sizeof bytes);
}

/* Every database session sets bytea_output to hex, so `text` is "\x" followed by two digits for each byte. */
struct slice bytea_decode(struct slice text, struct buffer *bytes) {
    if (!text.ptr) return text;
    size_t byte_count = text.len >= 2 ? text.len / 2 - 1 : 0;
    buffer_reset(bytes);
    char *output = buffer_extend(bytes, byte_count);
    size_t i = 0;
    for (; i + 4 <= byte_count; i += 4) decode_eight_hex_digits(text.ptr + 2 * i + 2, output + i);
    for (; i < byte_count; i++)
        output[i] = (char)(hex_decode_digit(text.ptr[2 * i + 2]) << 4 | hex_decode_digit(text.ptr[2 * i + 3]));
    return buffer_get_slice(bytes);
}

struct slice bytea_encode(struct slice bytes, struct buffer *text) {
    buffer_reset(text);
    buffer_append_string(text, "\\x");
    buffer_append_hex(text, bytes);
    return buffer_get_slice(text);
}
