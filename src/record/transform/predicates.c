/* The predicates that are part of Kafka Connect. */
#include "walrelay/record/transform/transform_registry.h"

#define PREDICATES_PACKAGE CONNECT_TRANSFORMS_PACKAGE "predicates."

/* Returns the compiled pattern, a `struct regex`. */
static const void *create_topic_name_matches(struct property_scope scope) {
    return property_compile_regex(scope, "pattern", property_get_required_string(scope, "pattern"), false);
}

static bool test_topic_name(const void *self, const struct typed_record *record) {
    return regex_matches(self, record->topic);
}

const struct predicate_class topic_name_matches_class = {
    .class_name = PREDICATES_PACKAGE "TopicNameMatches",
    .properties =
        (const struct property_definition[]){
            {.key = "pattern", .description = "selects the records whose whole topic name matches"},
            {},
        },
    .create_predicate = create_topic_name_matches,
    .test_record = test_topic_name,
};

/* Returns the header name, a string. */
static const void *create_has_header_key(struct property_scope scope) {
    return property_get_required_string(scope, "name");
}

static bool test_header_key(const void *self, const struct typed_record *record) {
    return typed_record_find_header(record, self) != nullptr;
}

const struct predicate_class has_header_key_class = {
    .class_name = PREDICATES_PACKAGE "HasHeaderKey",
    .properties =
        (const struct property_definition[]){
            {.key = "name", .description = "selects the records that have this header"},
            {},
        },
    .create_predicate = create_has_header_key,
    .test_record = test_header_key,
};

static bool test_tombstone(const void *, const struct typed_record *record) {
    return record->value.value.type == VALUE_NULL;
}

const struct predicate_class record_is_tombstone_class = {
    .class_name = PREDICATES_PACKAGE "RecordIsTombstone",
    .properties = (const struct property_definition[]){{}},
    .test_record = test_tombstone,
};
