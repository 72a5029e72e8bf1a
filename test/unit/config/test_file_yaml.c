/* Valid and malformed Strimzi resources. */
#include "support/connector_files.h"

/* Text appended to this macro starts on line 9. */
#define RESOURCE                                                                                                       \
    "apiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaConnector\n"                                                     \
    "spec:\n  class: io.debezium.connector.postgresql.PostgresConnector\n  config:\n"                                  \
    "    database.hostname: db.invalid\n    transforms: outbox\n    transforms.outbox.type: EventRouter\n"

static const struct file_case cases[] = {
    {.name = "a resource with plain and folded scalars",
     .connector_text = RESOURCE "    database.port: 5433 # a comment\n"
                                "    slot.name: ~\n"
                                "    table.include.list: >-\n"
                                "      x,\n"
                                "      public.outbox\n"
                                "    transforms.outbox.table.expand.json.payload: true\n"
                                "  tasksMax: 1\n"
                                "metadata:\n"
                                "  name: shop\n"
                                "  labels: {a: b}\n",
     .path = "c.yaml",
     .expected_lines = "database: host='db.invalid' port='5433'\n"
                       "slot: debezium\n"
                       "prefix: shop\n"
                       "tables: public.outbox\n"
                       "expands payload: 1"},
    {.name = "among other documents, detected without an extension",
     .connector_text = "kind: Secret\ndata: [a, b]\n---\n" RESOURCE "---\n",
     .path = "connector",
     .expected_lines = "slot: debezium"},
    {.name = "a key that is indented too little",
     .connector_text = RESOURCE "  slot.name: mine\n",
     .path = "c.yml",
     .expected_lines = "slot: debezium",
     .expected_warnings = "c.yml, line 9: spec.slot.name has no effect: it is outside \"config\".\n"},
    {.name = "two connectors",
     .connector_text = RESOURCE "---\n" RESOURCE,
     .path = "c.yaml",
     .expected_error = "c.yaml, line 11: the file has a second KafkaConnector, but a relay runs only one"},
    {.name = "no connector",
     .connector_text = "kind: KafkaConnect\n",
     .path = "c.yaml",
     .expected_error = "c.yaml, line 1: kind is \"KafkaConnect\", and no document is a KafkaConnector"},
    {.name = "a list",
     .connector_text = RESOURCE "    database.password: [" PASSWORD "]\n",
     .path = "c.yaml",
     .expected_error = "c.yaml, line 9: spec.config.database.password is a list or an alias, but must be a scalar"},
    {.name = "a password that needs quotes",
     .connector_text = RESOURCE "    database.password: " PASSWORD ": x\n",
     .path = "c.yaml",
     .expected_error = "c.yaml, line 9: not valid YAML: mapping values are not allowed in this context"},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "file_yaml");
}
