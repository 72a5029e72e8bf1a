#include "script_builder.h"

#include "walrelay/base/utf8.h"

static const char *quote_argument(struct script_builder *builder, struct sql_argument argument) {
    struct buffer sql = {};
    sql_append(&sql, SQL("$1", argument));
    return arena_move_buffer(&builder->arena, &sql);
}

const char *script_quote_literal(struct script_builder *builder, const char *text) {
    return quote_argument(builder, sql_text(text));
}

const char *script_quote_identifier(struct script_builder *builder, const char *name) {
    struct slice text = slice_from_string(name);
    if (text.len >= NAME_SIZE || !utf8_is_valid(text)) {
        error_set(builder->error, ERROR_USAGE, "\"%s\" is not a name that PostgreSQL allows", name);
        error_set_hint(builder->error, "Use at most 63 bytes of UTF-8.");
    }
    return quote_argument(builder, sql_identifier(name));
}

const char *script_quote_qualified_name(struct script_builder *builder, const char *schema, const char *table) {
    if (!*schema) return script_quote_identifier(builder, table);
    return arena_printf(&builder->arena, "%s.%s", script_quote_identifier(builder, schema),
                        script_quote_identifier(builder, table));
}

const char *script_quote_table(struct script_builder *builder, const struct table_name *name) {
    return script_quote_qualified_name(builder, name->schema.folded, name->table.folded);
}

void script_write_guard(struct script_builder *builder, const char *condition, const char *message) {
    const char *block =
        arena_printf(&builder->arena, "BEGIN RAISE USING MESSAGE = %s; END", script_quote_literal(builder, message));
    buffer_printf(builder->output, "SELECT %s AS stop \\gset\n\\if :stop\nDO %s;\n\\endif\n", condition,
                  script_quote_literal(builder, block));
}
