/* The translation of Debezium Server's keys. */
#include "support/connector_files.h"

/* Text appended to this macro starts on line 5. */
#define SERVER                                                                                                         \
    "debezium.source.connector.class=io.debezium.connector.postgresql.PostgresConnector\n"                             \
    "debezium.source.database.hostname=db.invalid\n"                                                                   \
    "debezium.transforms=outbox\ndebezium.transforms.outbox.type=io.debezium.transforms.outbox.EventRouter\n"

static const struct file_case cases[] = {
    {.name = "the defaults",
     .connector_text = SERVER "debezium.sink.type=kafka\n"
                              "debezium.sink.kafka.producer.bootstrap.servers=k.invalid:1\n"
                              "quarkus.log.level=INFO\ndebezium.source.offset.storage.file.filename=offsets\n",
     .expected_lines = "brokers: k.invalid:1\nkeys: json-schema\nvalues: json-schema\nheaders: json-schema",
     .absent_text = "assumed"},
    {.name = "debezium.format keys",
     .connector_text = SERVER "debezium.format.schemas.enable=false\ndebezium.format.key=simplestring\n"
                              "debezium.format.header.schemas.enable=true\n",
     .expected_lines = "keys: string\nvalues: json\nheaders: json-schema"},
    {.name = "defaults and escapes in placeholders",
     .connector_text = SERVER "debezium.source.slot.name=${SLOT:mine}\n"
                              "debezium.transforms.outbox.route.topic.replacement=a.$${routedByValue}",
     .expected_lines = "slot: mine\nroute: a.Order"},
    {.name = "the prod profile overrides keys without a profile",
     .connector_text = SERVER "%prod.debezium.source.slot.name=a\n"
                              "debezium.source.slot.name=b\n"
                              "%dev.debezium.source.slot.name=c",
     .expected_lines = "slot: a"},
    {.name = "the timestamp column is ignored",
     .connector_text = SERVER "debezium.transforms.outbox.table.field.event.timestamp=at",
     .absent_text = "timestamp"},
    {.name = "warnings use Debezium Server's key names",
     .connector_text = SERVER "slot.name=a\n"
                              "debezium.source.slot.nmae=b\n"
                              "debezium.format.value.schema.enable=false",
     .expected_warnings = "c.properties, line 6: debezium.source.slot.nmae is not a known key, and has no effect. Did "
                          "you mean debezium.source.slot.name?\n"
                          "c.properties, line 7: debezium.format.value.schema.enable is not a known key, and has no "
                          "effect. Did you mean debezium.format.value.schemas.enable?\n"
                          "c.properties, line 5: slot.name has no effect: it has no prefix that Debezium Server reads, "
                          "such as debezium.source.\n"},
    {.name = "a missing key is reported under Debezium Server's name",
     .connector_text = SERVER "debezium.transforms=outbox,more",
     .expected_error = "c.properties: debezium.transforms.more.type is missing or empty",
     .expected_hint = "Add the key."},
    {.name = "another sink",
     .connector_text = SERVER "debezium.sink.type=redis",
     .expected_error = "c.properties, line 5: debezium.sink.type is \"redis\", but walrelay sends only to Kafka",
     .expected_hint = "Keep Debezium Server for that sink."},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "file_debezium_server");
}
