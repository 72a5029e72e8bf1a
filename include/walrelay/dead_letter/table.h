/* The dead-letter table: its definition, lookup, creation and privileges. The functions that take an error block. */
#pragma once

#include "walrelay/dead_letter/dead_letter_config.h"
#include "walrelay/model/relation.h"
#include "walrelay/postgres/connection.h"

#define DEAD_LETTER_PRIVILEGES "SELECT, INSERT, UPDATE, DELETE"

/* The dead letters of one slot. The caller sets the first three fields, which are borrowed, and zeroes `sql_name`. */
struct dead_letter_table {
    struct connection *connection;
    const char *slot;
    const char *publication;
    struct buffer sql_name; /* qualified and quoted; empty if no table was found */
};

/* Whether the last lookup found a table. */
static inline bool dead_letter_table_exists(const struct dead_letter_table *table) {
    return table->sql_name.len > 0;
}

/* Frees `sql_name`. */
void dead_letter_table_free(struct dead_letter_table *table);

/* Looks up the table `configured_name`, or with nullptr any table that has dead letters of the slot: a key stays
 * blocked, and a park request is seen, whether or not the relay was given the table's name. Fails if the slot has dead
 * letters in a table other than `configured_name`. */
[[nodiscard]] bool dead_letter_table_find(struct dead_letter_table *table, const char *configured_name,
                                          struct error *error);
/* Like dead_letter_table_find, but if none is found it creates `configured_name`, or with nullptr the default table. */
[[nodiscard]] bool dead_letter_table_find_or_create(struct dead_letter_table *table, const char *configured_name,
                                                    struct error *error);
/* Looks up the table, and fails if the role could not use it, or could not create `configured_name`. Changes nothing.
 */
[[nodiscard]] bool dead_letter_table_check_privileges(struct dead_letter_table *table, const char *configured_name,
                                                      struct error *error);
/* Fails if the role that holds the slot now cannot read the table, and so would never see a park request. */
[[nodiscard]] bool dead_letter_table_check_relay_access(const struct dead_letter_table *table, struct error *error);
/* If the last statement failed for a missing privilege, sets the GRANT as the hint of `error`. Returns false. */
bool dead_letter_table_add_grant_hint(const struct dead_letter_table *table, struct error *error);

/* Appends the statements that create the table `sql_name`, on one line unless `is_multiline`. */
void dead_letter_table_append_definition(struct buffer *sql, const char *sql_name, bool is_multiline);
/* Appends a subquery for the position of the newest dead letter that has an outbox row's `id_column`, as the decimal
 * commit LSN, a space and the ordinal. It is NULL if there is none. */
void dead_letter_table_append_newest_position(struct buffer *sql, const struct dead_letter_table *table,
                                              const char *id_column);
/* Appends " AND " and a condition for the outbox rows whose `id_column` has no dead letter; nothing if there is no
 * table. Only dead letters from the table `source` count, or with nullptr those from any table. */
void dead_letter_table_append_exclusion(struct buffer *sql, const struct dead_letter_table *table,
                                        const char *id_column, const struct relation *source);
