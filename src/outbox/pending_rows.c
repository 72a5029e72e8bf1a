#include "walrelay/outbox/pending_rows.h"

#include "walrelay/outbox/mark_sql.h"
#include "walrelay/outbox/retention.h"

bool outbox_check_maintenance(struct connection *connection, const struct catalog *catalog,
                              const struct mark_config *mark_config, const struct retention_config *retention_config,
                              struct error *error) {
    if (mark_config->is_enabled && !marks_check_tables(connection, mark_config, catalog, error)) return false;
    if (retention_config->max_age_ms == 0) return true;
    return retention_check_tables(connection, retention_config, catalog, error);
}

static bool add_pending_condition(const struct dead_letter_table *dead_letters, const struct catalog *catalog,
                                  const struct mark_config *mark_config, const struct outbox_table *table,
                                  struct string_list *conditions, struct error *error) {
    struct mark_plan plan;
    bool ok = marks_load_checked_plan(dead_letters->connection, mark_config, table, &plan, error);
    if (ok) {
        /* Polling excludes rows that are marked as failed. Otherwise it would resend a row whose dead letter an
         * operator has discarded. */
        struct row_condition condition = {
            .plan = &plan,
            .state = catalog->config->is_polling ? ROW_UNMARKED : ROW_UNPUBLISHED,
            .dead_letters = dead_letters,
            .id_column = table->id_column,
            .source = table->all_columns,
        };
        struct buffer sql = {};
        row_condition_append(&sql, &condition);
        string_list_add(conditions, buffer_get_slice(&sql));
        buffer_free(&sql);
    }
    mark_plan_free(&plan);
    return ok;
}

bool outbox_build_pending_conditions(struct connection *connection, const struct catalog *catalog,
                                     const struct mark_config *mark_config, const char *slot,
                                     struct string_list *conditions, struct error *error) {
    if (!mark_config->is_enabled) return true;
    struct dead_letter_table dead_letters = {
        .connection = connection, .slot = slot, .publication = catalog->config->publication};
    bool ok = dead_letter_table_find(&dead_letters, nullptr, error);
    for (size_t i = 0; ok && i < catalog->table_count; i++)
        ok = add_pending_condition(&dead_letters, catalog, mark_config, &catalog->tables[i], conditions, error);
    dead_letter_table_free(&dead_letters);
    return ok;
}
