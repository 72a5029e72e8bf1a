/* The transform and predicate classes that a connector file can name. Constant data; any thread. */
#pragma once

#include "walrelay/record/transform/transform.h"

/* To add a class, define it in a file of its own and add its variable to one of these lists. */
#define FOR_EACH_TRANSFORM_CLASS(ENTRY)                                                                                \
    ENTRY(event_router_class)                                                                                          \
    ENTRY(decode_message_content_class)                                                                                \
    ENTRY(extract_new_record_state_class)                                                                              \
    ENTRY(filter_class)                                                                                                \
    ENTRY(regex_router_class)                                                                                          \
    ENTRY(insert_header_class)                                                                                         \
    ENTRY(drop_headers_class)                                                                                          \
    ENTRY(header_from_value_class)                                                                                     \
    ENTRY(set_key_schema_metadata_class)                                                                               \
    ENTRY(set_value_schema_metadata_class)

#define FOR_EACH_PREDICATE_CLASS(ENTRY)                                                                                \
    ENTRY(topic_name_matches_class)                                                                                    \
    ENTRY(has_header_key_class)                                                                                        \
    ENTRY(record_is_tombstone_class)

#define DECLARE_TRANSFORM_CLASS(variable) extern const struct transform_class variable;
#define DECLARE_PREDICATE_CLASS(variable) extern const struct predicate_class variable;
FOR_EACH_TRANSFORM_CLASS(DECLARE_TRANSFORM_CLASS)
FOR_EACH_PREDICATE_CLASS(DECLARE_PREDICATE_CLASS)

/* The classes of the lists above. Both arrays end with nullptr. */
extern const struct transform_class *const transform_classes[];
extern const struct predicate_class *const predicate_classes[];

/* The keys that every transform has, relative to "transforms.<alias>.", and that every predicate has, relative to
 * "predicates.<alias>.". */
extern const struct property_definition transform_common_properties[];
extern const struct property_definition predicate_common_properties[];

/* Each returns the class whose qualified or simple name is `name`, ignoring letter case, or nullptr. */
[[nodiscard]] const struct transform_class *transform_registry_find_transform(const char *name);
[[nodiscard]] const struct predicate_class *transform_registry_find_predicate(const char *name);
