/* Translates --since, --until, --id, --key and --where into SQL conditions, for `verify` and `replay`. It keeps no
 * state; the functions that take a connection block. */
#pragma once

#include "walrelay/config/command_config.h"
#include "walrelay/source/database_client.h"

/* Fails with ERROR_USAGE for the mistakes that can be detected without a connection. */
[[nodiscard]] bool selection_validate(const struct row_selection_config *selection, struct error *error);
/* Adds to `conditions` one item for each table in the catalog of `database`, in the form that struct row_filter takes.
 * The server checks each option's syntax and types. The caller frees `conditions`, also after a failure. */
[[nodiscard]] bool selection_build_conditions(const struct row_selection_config *selection,
                                              const struct database_client *database, struct string_list *conditions,
                                              struct error *error);
/* Appends `text`, a validated --since or --until, as a timestamptz expression. An age counts back from the server's
 * clock. */
void selection_append_timestamp(struct buffer *sql, const char *text);
/* For an error from reading the selected rows: adds a hint about --where, whose evaluation can fail on any row. Returns
 * false. */
bool selection_add_where_hint(const struct row_selection_config *selection, struct error *error);
