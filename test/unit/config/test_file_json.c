/* Valid and malformed connector files in JSON. */
#include "support/connector_files.h"

#define CLASS "\"connector.class\": \"io.debezium.connector.postgresql.PostgresConnector\",\n"
#define ROUTER "\"transforms\": \"outbox\", \"transforms.outbox.type\": \"io.debezium.transforms.outbox.EventRouter\"\n"
#define HOST "\"database.hostname\": \"db.invalid\",\n"
/* `members` starts on line 2. */
#define FLAT(members) "{\n" members CLASS HOST ROUTER "}"

static const struct file_case cases[] = {
    {.name = "flat, with Debezium's defaults",
     .connector_text = FLAT(""),
     .path = "c.json",
     .expected_lines = "database: host='db.invalid'\n"
                       "slot: debezium\n"
                       "publication: dbz_publication\n"
                       "keys: json-schema\n"
                       "values: json-schema\n"
                       "backfill: 1\n"
                       "converters assumed: 1\n"
                       "headers: simple\n"
                       "route: outbox.event.Order",
     .absent_text = "table:"},
    {.name = "wrapped, as the REST API returns it",
     .connector_text =
         "{\"name\": \"shop\", \"config\": " FLAT("") ", \"tasks\": [{\"task\": 0}], \"type\": \"source\"}",
     .path = "c.json",
     .expected_lines = "prefix: shop"},
    {.name = "the syntax is detected without an extension",
     .connector_text = FLAT(""),
     .path = "connector",
     .expected_lines = "slot: debezium"},
    {.name = "a typical file with a variable and no topic.prefix",
     .connector_text = "{\"name\": \"billing\", \"config\": " FLAT(
         "\"database.port\": \"5432\", \"database.password\": \"${DB_PASSWORD}\",\n"
         "\"table.include.list\": \"public.outbox_events\",\n"
         "\"transforms.outbox.table.field.event.type\": \"event_type\",\n"
         "\"transforms.outbox.route.by.field\": \"aggregate_type\",\n"
         "\"transforms.outbox.route.topic.replacement\": \"billing.${routedByValue}.events\",\n") "}",
     .path = "c.json",
     .environment = {"DB_PASSWORD=" PASSWORD},
     .expected_lines = "database: host='db.invalid' port='5432' password='hunter2'\n"
                       "tables: public.outbox_events\n"
                       "route by: aggregate_type\nroute: billing.Order.events"},
    {.name = "a typical file with a comment and a 1.x key",
     .connector_text = "{\"name\": \"stock\", \"config\": " FLAT(
         "\"database.server.name\": \"almacen\",\n    \n// El enrutador está aquí\n"
         "\"transforms.outbox.table.field.event.key\": \"aggregate_id\",\n"
         "\"transforms.outbox.route.topic.replacement\": \"stock.events\",\n") "}",
     .path = "c.json",
     .expected_lines = "prefix: almacen\nkey column: aggregate_id\nroute: stock.events"},
    {.name = "comments, but not inside strings",
     .connector_text = "// \"first\n/* a\n{ */" FLAT("\"database.password\": \"a//b/*c\\\"\", // d\n"),
     .path = "c.json",
     .expected_lines = "database: host='db.invalid' password='a//b/*c\"'"},
    {.name = "unquoted numbers, booleans, nulls and arrays",
     .connector_text = FLAT("\"database.port\": 5433, \"database.password\": 1.10, \"slot.name\": null,\n"
                            "\"transforms.outbox.table.expand.json.payload\": true, \"table.include.list\": [\"x\", "
                            "\"public.outbox\",],\n"),
     .path = "c.json",
     .expected_lines = "database: host='db.invalid' port='5433' password='1.10'\n"
                       "slot: debezium\n"
                       "tables: public.outbox\n"
                       "expands payload: 1"},
    {.name = "a quoted boolean",
     .connector_text = FLAT("\"transforms.outbox.table.expand.json.payload\": \" True\",\n"),
     .path = "c.json",
     .expected_lines = "expands payload: 1"},
    {.name = "a key outside config",
     .connector_text = "{\"config\": " FLAT("") ",\n\"slot.name\": \"mine\"}",
     .path = "c.json",
     .expected_lines = "slot: debezium",
     .expected_warnings = "c.json, line 6: slot.name has no effect: it is outside \"config\".\n"},
    {.name = "lines are counted through comments",
     .connector_text = FLAT("/*\n*/ \"snapshot.mode\": \"initial\", //\n\"errors.tolerance\": 1,\n"),
     .path = "c.json",
     .expected_error = "c.json, line 4: errors.tolerance cannot be \"1\"",
     .expected_hint = "Set the key to none or all."},
    {.name = "a missing comma",
     .connector_text = FLAT("\"database.user\": \"a\" \"" PASSWORD "\",\n"),
     .path = "c.json",
     .expected_error = "c.json, line 2: not valid JSON at column 30: '}' expected"},
    {.name = "a password without quotes",
     .connector_text = FLAT("\"database.password\": " PASSWORD ",\n"),
     .path = "c.json",
     .expected_error = "c.json, line 2: not valid JSON at column 27: invalid token"},
    {.name = "a password with a lone backslash",
     .connector_text = FLAT("\"database.password\": \"" PASSWORD "\\.\",\n"),
     .path = "c.json",
     .expected_error = "c.json, line 2: not valid JSON at column 31: invalid escape"},
    {.name = "an unterminated comment",
     .connector_text = FLAT("/* \n"),
     .path = "c.json",
     .expected_error = "c.json, line 2: a comment that opens with /* is never closed"},
    {.name = "a list of connectors",
     .connector_text = "[" FLAT("") "]",
     .path = "c.json",
     .expected_error = "c.json, line 1: the top-level value is an array, not one connector"},
    {.name = "a misspelled config member",
     .connector_text = "{\n\"Config\": " FLAT("") "}",
     .path = "c.json",
     .expected_error =
         "c.json, line 2: \"Config\" is an object; connector keys must be at the top level or under \"config\""},
    {.name = "an empty file", .connector_text = " \n", .path = "c.json", .expected_error = "c.json: the file is empty"},
    {.name = "a missing file",
     .path = "c.json",
     .expected_error = "cannot read c.json: No such file or directory",
     .expected_hint = "Check the path and its permissions."},
    {.name = "a directory",
     .path = ".",
     .expected_error = "cannot read .: Is a directory",
     .expected_hint = "Check the path and its permissions."},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "file_json");
}
