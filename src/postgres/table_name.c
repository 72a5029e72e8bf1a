#include "walrelay/postgres/table_name.h"

#include <ctype.h>

/* The two parsers return the text after the part, or nullptr if the part is empty, too long or unterminated. */

static const char *parse_quoted_part(const char *text, struct name_part *part) {
    size_t length = 0;
    for (text++; *text; text++) {
        if (*text == '"') {
            text++;
            if (*text != '"') return length > 0 ? text : nullptr;
        }
        if (length == NAME_SIZE - 1) return nullptr;
        part->typed[length] = *text;
        part->folded[length] = *text;
        length++;
    }
    return nullptr;
}

static const char *parse_unquoted_part(const char *text, struct name_part *part) {
    size_t length = strcspn(text, ".\"");
    if (length == 0 || length >= NAME_SIZE) return nullptr;
    for (size_t i = 0; i < length; i++) {
        part->typed[i] = text[i];
        part->folded[i] = (char)tolower((unsigned char)text[i]);
    }
    return text + length;
}

static const char *parse_part(const char *text, struct name_part *part) {
    *part = (struct name_part){};
    return *text == '"' ? parse_quoted_part(text, part) : parse_unquoted_part(text, part);
}

bool table_name_parse(const char *text, struct table_name *name, struct error *error) {
    *name = (struct table_name){};
    const char *remaining = parse_part(text, &name->table);
    if (remaining && *remaining == '.') {
        name->schema = name->table;
        remaining = parse_part(remaining + 1, &name->table);
    }
    if (remaining && !*remaining) return true;
    error_set(error, ERROR_USAGE, "\"%s\" is not a valid table name", text);
    return error_set_hint(error,
                          "Write TABLE or SCHEMA.TABLE, each of at most 63 bytes, in double quotes if it has a dot.");
}

void table_name_append_quoted(struct buffer *sql, const struct table_name *name) {
    if (*name->schema.folded) sql_append(sql, SQL("$1.", sql_identifier(name->schema.folded)));
    sql_append(sql, SQL("$1", sql_identifier(name->table.folded)));
}

bool table_name_resolve(struct connection *connection, const char *text, struct arena *arena,
                        struct resolved_table *table, struct error *error) {
    enum { OID, SCHEMA, NAME, SQL_NAME, COMMENT };
    *table = (struct resolved_table){};
    struct table_name name;
    if (!table_name_parse(text, &name, error)) return false;
    struct result *result =
        connection_query(connection, "look up the table",
                         SQL("SELECT c.oid, nspname, relname, quote_ident(nspname) || '.' || quote_ident(relname),"
                             " obj_description(c.oid, 'pg_class') FROM pg_class c"
                             " JOIN pg_namespace n ON n.oid = relnamespace"
                             " WHERE relkind IN ('r', 'p') AND relname IN ($1, $2)"
                             " AND CASE WHEN $4::text = '' THEN pg_table_is_visible(c.oid) ELSE nspname IN ($3, $4) END"
                             " ORDER BY relname = $1 DESC, nspname = $3 DESC LIMIT 1",
                             sql_text(name.table.folded), sql_text(name.table.typed), sql_text(name.schema.folded),
                             sql_text(name.schema.typed)),
                         error);
    if (!result) return false;
    if (result_get_row_count(result) == 1)
        *table = (struct resolved_table){
            .oid = (uint32_t)result_get_u64(result, 0, OID),
            .schema = arena_copy_string(arena, result_get_string(result, 0, SCHEMA)),
            .name = arena_copy_string(arena, result_get_string(result, 0, NAME)),
            .sql_name = arena_copy_string(arena, result_get_string(result, 0, SQL_NAME)),
            .comment = arena_copy_string(arena, result_get_string(result, 0, COMMENT)),
        };
    result_destroy(result);
    return true;
}
