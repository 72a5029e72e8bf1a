/* A connector's keys: applied, ignored, warned about or rejected. */
#include "support/connector_files.h"

#define LEGACY_KEYS                                                                                                    \
    "database.server.name=old\n"                                                                                       \
    "table.whitelist=public.outbox\n"                                                                                  \
    "transforms.outbox.table.field.event.payload.id=k\n"                                                               \
    "transforms.outbox.debezium.op.invalid.behavior=fatal\n"
#define REJECTION_SUFFIX ", which walrelay does not support; ignoring the key would change the records"
#define REJECTION_HINT "Remove the key if consumers do not depend on it, or keep this connector in Kafka Connect."

static const struct file_case supported_cases[] = {
    {.name = "the database, slot and publication",
     .connector_text = MINIMAL_CONNECTOR "database.user=u\n"
                                         "database.dbname=d\n"
                                         "database.sslmode=REQUIRE\n"
                                         "slot.name=s\n"
                                         "publication.name=Pub\n"
                                         "publication.autocreate.mode=disabled",
     .expected_lines = "database: host='db.invalid' user='u' dbname='d' sslmode='require'\n"
                       "slot: s\n"
                       "publication: pub\n"
                       "publication mode: 3"},
    {.name = "filters match whole names, ignoring case",
     .connector_text = MINIMAL_CONNECTOR "schema.include.list=PUBLIC\ntable.exclude.list=public.o{1,2}utbox, [,O]rder",
     .expected_lines = "schemas: public\ntables: public public.outbox_events app.größe"},
    {.name = "no snapshot", .connector_text = MINIMAL_CONNECTOR "snapshot.mode=no_data", .absent_text = "backfill"},
    {.name = "modes",
     .connector_text = MINIMAL_CONNECTOR "decimal.handling.mode=double\n"
                                         "binary.handling.mode=hex\n"
                                         "time.precision.mode=connect\n"
                                         "errors.tolerance=ALL",
     .expected_lines = "decimal mode: 2\nbinary mode: 3\ntime mode: 2\ntolerant: 1"},
    {.name = "the router",
     .connector_text =
         MINIMAL_CONNECTOR "transforms.outbox.table.field.event.id=i\n"
                           "transforms.outbox.table.field.event.payload=p\n"
                           "transforms.outbox.table.field.event.timestamp=t\n"
                           "transforms.outbox.table.fields.additional.placement=a:header:b, c : ENVELOPE,d:partition\n"
                           "transforms.outbox.table.field.additional.missing=ignore\n"
                           "transforms.outbox.route.tombstone.on.empty.payload=true\n"
                           "transforms.outbox.table.json.payload.null.behavior=optional_bytes",
     .expected_lines = "id column: i\n"
                       "payload column: p\n"
                       "timestamp column: t\n"
                       "header: a as b\n"
                       "envelope: c as c\n"
                       "partition: d as d\n"
                       "skips missing placements: 1\n"
                       "tombstones empty payload: 1\n"
                       "keeps nulls: 1"},
    {.name = "Connect's transforms, in the list's order",
     .connector_text =
         MINIMAL_CONNECTOR "transforms=f, outbox,r,i,d\n"
                           "transforms.d.type=org.apache.kafka.connect.transforms.DropHeaders\n"
                           "transforms.d.headers=a,b\n"
                           "transforms.i.type=org.apache.kafka.connect.transforms.InsertHeader\n"
                           "transforms.i.header=h\n"
                           "transforms.i.value.literal=v\n"
                           "transforms.r.type=org.apache.kafka.connect.transforms.RegexRouter\n"
                           "transforms.r.regex=O(.*)\n"
                           "transforms.r.replacement=$1\n"
                           "transforms.f.type=org.apache.kafka.connect.transforms.Filter\n"
                           "transforms.f.predicate=p\n"
                           "transforms.f.negate=true\n"
                           "predicates=p\n"
                           "predicates.p.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches\n"
                           "predicates.p.pattern=.*",
     .expected_lines = "transform: Filter\n"
                       "unless: TopicNameMatches\n"
                       "transform: EventRouter\n"
                       "renames topic to: rder\n"
                       "adds header: h=v\n"
                       "drops header: a\n"
                       "drops header: b"},
    {.name = "logical messages",
     .connector_text = MINIMAL_CONNECTOR
     "transforms=m,outbox\nmessage.prefix.include.list=order\n"
     "transforms.m.type=io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent",
     .expected_lines = "messages: Order\nreads messages: 1"},
    {.name = "topic groups, then the default",
     .connector_text = MINIMAL_CONNECTOR "topic.creation.default.partitions=3\n"
                                         "topic.creation.default.replication.factor=-1\n"
                                         "topic.creation.default.retention.ms=5\n"
                                         "topic.creation.groups=b,a\n"
                                         "topic.creation.a.include=Order\n"
                                         "topic.creation.a.cleanup.policy=compact\n"
                                         "topic.creation.b.include=public\n"
                                         "topic.creation.b.exclude=Order\n"
                                         "topic.creation.b.partitions=6",
     .expected_lines = "creates 6x-1: public\ncreates 3x-1 cleanup.policy=compact: Order\n"
                       "creates 3x-1 retention.ms=5: public public.outbox public.outbox_events app.größe Order"},
    {.name = "1.x names in a 1.x file",
     .connector_text = MINIMAL_CONNECTOR LEGACY_KEYS,
     .expected_lines = "prefix: old\n"
                       "sanitizes schema names: 1\n"
                       "tables: public.outbox\n"
                       "update policy: 2\n"
                       "key column: k"},
    {.name = "flags and variables override the file",
     .connector_text = MINIMAL_CONNECTOR "slot.name=a\npublication.name=b\n"
                                         "transforms.outbox.route.topic.replacement=c",
     .flags = {"--slot=flag", "--topic=t", "--table=app.t"},
     .environment = {"WALRELAY_PUBLICATION=variable", "WALRELAY_DATABASE=port=1"},
     .expected_lines = "database: port=1\nslot: flag\npublication: variable\ntable: app.t\ntopic: t",
     .absent_text = "route:"},
    {.name = "ignored keys cause no warning",
     .connector_text = MINIMAL_CONNECTOR "tasks.max=1\n"
                                         "plugin.name=pgoutput\n"
                                         "heartbeat.interval.ms=${UNSET}\n"
                                         "slot.drop.on.stop=FALSE\n"
                                         "converters=\n"
                                         "value.converter=",
     .expected_lines = "slot: debezium"},
};

static const struct file_case warning_cases[] = {
    {.name = "1.x names in a later file",
     .connector_text = MINIMAL_CONNECTOR LEGACY_KEYS "topic.prefix=new",
     .expected_lines = "prefix: new\nupdate policy: 1",
     .absent_text = "tables:",
     .expected_warnings =
         "c.properties, line 5: database.server.name has no effect when topic.prefix is set, as in Debezium.\n"
         "c.properties, line 6: table.whitelist has no effect outside a 1.x file, as in Debezium; it was renamed to "
         "*.include.list.\n"
         "c.properties, line 7: transforms.outbox.table.field.event.payload.id has no effect, as in Debezium; the key "
         "comes from table.field.event.key.\n"
         "c.properties, line 8: transforms.outbox.debezium.op.invalid.behavior has no effect, as in Debezium; it was "
         "renamed to table.op.invalid.behavior.\n"},
    {.name = "misspelled keys",
     .connector_text = MINIMAL_CONNECTOR "database.pasword=" PASSWORD "\n"
                                         "transforms.outbox.route.by.feild=a\ntask.max=1\nSlot.Name=a",
     .expected_warnings =
         "c.properties, line 5: database.pasword is not a known key, and has no effect. Did you mean "
         "database.password?\n"
         "c.properties, line 6: transforms.outbox.route.by.feild is not a known key, and has no effect. Did you mean "
         "transforms.outbox.route.by.field?\n"
         "c.properties, line 7: task.max is not a known key, and has no effect. Did you mean tasks.max?\n"
         "c.properties, line 8: Slot.Name is not a known key (keys are case-sensitive), and has no effect. Did you "
         "mean slot.name?\n"},
    {.name = "a misspelling of a key that is present",
     .connector_text = MINIMAL_CONNECTOR "slot.name=a\nslot.nam=b",
     .expected_lines = "slot: a",
     .expected_warnings =
         "c.properties, line 6: slot.nam is not a known key, and has no effect. Did you mean slot.name?\n"},
    {.name = "a heartbeat query",
     .connector_text = MINIMAL_CONNECTOR "heartbeat.action.query=SELECT 1",
     .expected_warnings = "c.properties, line 5: heartbeat.action.query is not executed: walrelay advances an idle "
                          "slot without writing.\n"},
    {.name = "a snapshot at every start",
     .connector_text = MINIMAL_CONNECTOR "snapshot.mode=always",
     .expected_lines = "backfill: 1",
     .expected_warnings = "c.properties, line 5: snapshot.mode is treated as \"initial\": the table's rows are sent at "
                          "the first start only.\n"},
    {.name = "topic groups without defaults",
     .connector_text = MINIMAL_CONNECTOR "topic.creation.groups=a\ntopic.creation.a.partitions=2",
     .absent_text = "creates",
     .expected_warnings =
         "c.properties, line 5: topic.creation.groups has no effect without topic.creation.default.partitions.\n"
         "c.properties, line 6: topic.creation.a.partitions has no effect: it requires "
         "topic.creation.default.partitions, and its group in topic.creation.groups.\n"},
};

static const struct file_case rejection_cases[] = {
    {.name = "an unsupported connector",
     .connector_text = MINIMAL_CONNECTOR "connector.class=io.debezium.connector.mysql.MySqlConnector",
     .expected_error = "c.properties, line 5: connector.class is io.debezium.connector.mysql.MySqlConnector, but "
                       "walrelay replaces only Debezium's PostgreSQL connector",
     .expected_hint = "Keep that connector in Kafka Connect."},
    {.name = "no connector",
     .connector_text = "bootstrap.servers=a",
     .expected_error = "c.properties: connector.class is missing or empty",
     .expected_hint = "Add the key."},
    {.name = "no router",
     .connector_text = MINIMAL_CONNECTOR "transforms=",
     .expected_error = "c.properties, line 5: transforms has no outbox EventRouter, so the connector sends change "
                       "events, and walrelay relays only outboxes",
     .expected_hint =
         "Add io.debezium.transforms.outbox.EventRouter if the table is an outbox; otherwise keep Debezium."},
    {.name = "messages that bypass the router",
     .connector_text = MINIMAL_CONNECTOR "message.prefix.include.list=a",
     .expected_error = "c.properties, line 5: message.prefix.include.list selects logical messages that bypass the "
                       "outbox router, but walrelay relays only outboxes",
     .expected_hint = "Add DecodeLogicalDecodingMessageContent before the router, or remove the key."},
    {.name = "an unsupported transform",
     .connector_text = MINIMAL_CONNECTOR "transforms=outbox,m\n"
                                         "transforms.m.type=org.apache.kafka.connect.transforms.MaskField$Value",
     .expected_error =
         "c.properties, line 6: transforms.m.type is org.apache.kafka.connect.transforms.MaskField$Value, a transform "
         "that walrelay does not support; omitting it would change the records",
     .expected_hint = "Remove the transform if consumers do not need it, or keep this connector in Connect."},
    {.name = "an unsupported predicate",
     .connector_text =
         MINIMAL_CONNECTOR "transforms.outbox.predicate=p\npredicates=p\npredicates.p.type=com.example.Mine",
     .expected_error =
         "c.properties, line 7: predicates.p.type is com.example.Mine, a predicate that walrelay does not support",
     .expected_hint = "Use TopicNameMatches, HasHeaderKey or RecordIsTombstone."},
    {.name = "an empty slot name",
     .connector_text = MINIMAL_CONNECTOR "slot.name=${S}",
     .environment = {"S="},
     .expected_error = "c.properties, line 5: slot.name is empty",
     .expected_hint = "Set a value, or omit it."},
    {.name = "a column mask",
     .connector_text = MINIMAL_CONNECTOR "column.mask.with.12.chars=public.outbox.payload",
     .expected_error = "c.properties, line 5: column.mask.with.12.chars masks values" REJECTION_SUFFIX,
     .expected_hint = REJECTION_HINT},
    {.name = "Java converters",
     .connector_text = MINIMAL_CONNECTOR "converters=mine",
     .expected_error = "c.properties, line 5: converters converts values with Java code" REJECTION_SUFFIX,
     .expected_hint = REJECTION_HINT},
    {.name = "skipped inserts",
     .connector_text = MINIMAL_CONNECTOR "skipped.operations=d, c",
     .expected_error = "c.properties, line 5: skipped.operations skips inserts, which are the outbox's events",
     .expected_hint = "Remove \"c\" from the list."},
    {.name = "a snapshot without a stream",
     .connector_text = MINIMAL_CONNECTOR "snapshot.mode=initial_only",
     .expected_error = "c.properties, line 5: snapshot.mode cannot be \"initial_only\"",
     .expected_hint =
         "Set the key to initial, when_needed, exported, always, configuration_based, no_data, never or schema_only."},
    {.name = "both filters",
     .connector_text = MINIMAL_CONNECTOR "table.include.list=a\ntable.exclude.list=b",
     .expected_error = "c.properties, line 6: table.exclude.list cannot be combined with table.include.list",
     .expected_hint = "Remove one of the two keys."},
    {.name = "a glob for a regex",
     .connector_text = MINIMAL_CONNECTOR "table.include.list=*.outbox",
     .expected_error = "c.properties, line 5: table.include.list: \"*.outbox\" is not a regular expression: quantifier "
                       "does not follow a repeatable item, at character 0",
     .expected_hint = "Correct it; in JSON and properties files a backslash is written twice."},
    {.name = "an invalid placement target",
     .connector_text = MINIMAL_CONNECTOR "transforms.outbox.table.fields.additional.placement=type:headers",
     .expected_error = "c.properties, line 5: transforms.outbox.table.fields.additional.placement has the invalid "
                       "entry \"type:headers\"",
     .expected_hint = "Write column:header, column:envelope or column:partition, optionally followed by :alias."},
    {.name = "an invalid boolean",
     .connector_text = MINIMAL_CONNECTOR "transforms.outbox.table.expand.json.payload=yes",
     .expected_error = "c.properties, line 5: transforms.outbox.table.expand.json.payload cannot be \"yes\"",
     .expected_hint = "Set the key to false or true."},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, supported_cases, file_case_check);
    SUITE_ADD_TABLE(&suite, warning_cases, file_case_check);
    SUITE_ADD_TABLE(&suite, rejection_cases, file_case_check);
    return suite_run(&suite, "key_table");
}
