/* The converter classes. Constant data; any thread. */
#pragma once

#include "walrelay/record/converter/converter.h"

/* The classes that a connector or worker file can name. To add one, define it in a file of its own and add its variable
 * to this list. */
#define FOR_EACH_CONVERTER_CLASS(ENTRY)                                                                                \
    ENTRY(json_converter_class)                                                                                        \
    ENTRY(string_converter_class)                                                                                      \
    ENTRY(simple_header_converter_class)                                                                               \
    ENTRY(byte_array_converter_class)                                                                                  \
    ENTRY(binary_data_converter_class)                                                                                 \
    ENTRY(avro_converter_class)                                                                                        \
    ENTRY(debezium_cloudevents_converter_class)

#define DECLARE_CONVERTER_CLASS(variable) extern const struct converter_class variable;
FOR_EACH_CONVERTER_CLASS(DECLARE_CONVERTER_CLASS)

/* The classes that only a flag selects. */
extern const struct converter_class raw_converter_class;
extern const struct converter_class protobuf_converter_class;

/* The classes of FOR_EACH_CONVERTER_CLASS. Ends with nullptr. */
extern const struct converter_class *const converter_classes[];

/* Creates the converter whose class is the value of `key` in `scope`. The package and letter case of the name are
 * ignored, and an empty value selects JsonConverter. A failure is reported through `scope`, and the result may then
 * have no class. */
[[nodiscard]] struct converter converter_registry_load(const struct converter_load_context *context,
                                                       struct property_scope scope, const char *key,
                                                       enum converter_role role);
