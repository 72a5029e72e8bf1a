/* Valid and malformed connector files in the properties format. */
#include "support/connector_files.h"

static const struct file_case cases[] = {
    {.name = "every separator and comment",
     .connector_text = "// a\n# b \\\n! c\n" MINIMAL_CONNECTOR "slot.name : a\n  publication.name\tB\ntopic.prefix=c=d",
     .expected_lines = "slot: a\npublication: b\nprefix: c=d"},
    {.name = "escapes and continued lines",
     .connector_text = MINIMAL_CONNECTOR "table.include.list=app\\\\.gr\\u00f6\\u00dfe, \\ \n    public.outbox\n",
     .expected_lines = "tables: public.outbox app.größe"},
    {.name = "quoted numbers and booleans",
     .connector_text = MINIMAL_CONNECTOR "database.port=\"5433\"\ntransforms.outbox.table.expand.json.payload='true'",
     .expected_lines = "database: host='db.invalid' port='5433'\nexpands payload: 1"},
    {.name = "the last value applies",
     .connector_text = MINIMAL_CONNECTOR "slot.name=a\nslot.name=b",
     .expected_lines = "slot: b"},
    {.name = "lines are counted through continuation lines",
     .connector_text = MINIMAL_CONNECTOR "name=a\\\r\n b\r\ndatabase.port=x",
     .expected_error = "c.properties, line 7: database.port cannot be \"x\": it must be an integer, 1 or more",
     .expected_hint = "Set the key to a decimal integer."},
    {.name = "an invalid escape",
     .connector_text = MINIMAL_CONNECTOR "database.password=\\u" PASSWORD,
     .expected_error = "c.properties, line 5: \\u is not followed by four hexadecimal digits"},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "file_properties");
}
