/* The selection of converters from flags, the connector and the worker. */
#include "support/connector_files.h"

#define JSON "org.apache.kafka.connect.json.JsonConverter"
#define SCHEMALESS_JSON_WORKER                                                                                         \
    "key.converter=" JSON "\nkey.converter.schemas.enable=false\nvalue.converter=" JSON                                \
    "\nvalue.converter.schemas.enable=false\n"

static const struct file_case cases[] = {
    {.name = "the worker's converters",
     .connector_text = MINIMAL_CONNECTOR,
     .worker_text = SCHEMALESS_JSON_WORKER,
     .expected_lines = "keys: json\nvalues: json",
     .absent_text = "assumed"},
    {.name = "the connector's converter inherits no worker key",
     .connector_text = MINIMAL_CONNECTOR "value.converter=" JSON,
     .worker_text = SCHEMALESS_JSON_WORKER,
     .expected_lines = "keys: json\nvalues: json-schema"},
    {.name = "a converter key without its converter",
     .connector_text = MINIMAL_CONNECTOR "value.converter.schemas.enable=true",
     .worker_text = SCHEMALESS_JSON_WORKER,
     .expected_lines = "values: json",
     .expected_warnings = "c.properties, line 5: value.converter.schemas.enable has no effect, as in Connect, because "
                          "the file does not also set value.converter.\n"},
    {.name = "a rejected file causes no warning about valid keys",
     .connector_text =
         MINIMAL_CONNECTOR "skipped.operations=c\nvalue.converter=" JSON "\nvalue.converter.schemas.enable=false",
     .expected_error = "c.properties, line 5: skipped.operations skips inserts, which are the outbox's events",
     .expected_hint = "Remove \"c\" from the list."},
    {.name = "a misspelled converter key",
     .connector_text = MINIMAL_CONNECTOR "value.converter=" JSON "\nvalue.converter.schema.enable=false",
     .expected_lines = "values: json-schema",
     .expected_warnings = "c.properties, line 6: value.converter.schema.enable is not a known key, and has no effect. "
                          "Did you mean value.converter.schemas.enable?\n"},
    {.name = "bytes, with a delegate",
     .connector_text =
         MINIMAL_CONNECTOR "key.converter=org.apache.kafka.connect.storage.StringConverter\n"
                           "key.converter.schemas.enable=false\n"
                           "value.converter=io.debezium.converters.BinaryDataConverter\n"
                           "value.converter.delegate.converter.type=" JSON "\n"
                           "value.converter.delegate.converter.type.schemas.enable=false\nheader.converter=" JSON
                           "\nheader.converter.decimal.format=NUMERIC",
     .expected_lines = "keys: string\nvalues: json or bytes\nheaders: json-schema, numeric"},
    {.name = "Protobuf",
     .connector_text = MINIMAL_CONNECTOR "value.converter=io.confluent.connect.protobuf.ProtobufConverter",
     .expected_error = "c.properties, line 5: value.converter is io.confluent.connect.protobuf.ProtobufConverter, a "
                       "converter that walrelay does not support",
     .expected_hint = "Use StringConverter, JsonConverter, ByteArrayConverter or BinaryDataConverter, or override it "
                      "with --key-format and --value-format."},
    {.name = "Avro for keys",
     .connector_text = MINIMAL_CONNECTOR "key.converter=io.confluent.connect.avro.AvroConverter",
     .expected_error = "c.properties, line 5: key.converter is io.confluent.connect.avro.AvroConverter, which walrelay "
                       "supports only for values",
     .expected_hint = "Use StringConverter, or --key-format. A key whose bytes change moves to another partition."},
    {.name = "flags replace converters",
     .connector_text = MINIMAL_CONNECTOR "value.converter=AvroConverter\nvalue.converter.x=y",
     .flags = {"--key-format=raw", "--value-format=json"},
     .expected_lines = "keys: raw\nvalues: json",
     .absent_text = "assumed"},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "debezium_converters");
}
