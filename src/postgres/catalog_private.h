/* What catalog.c and catalog_load.c share. No I/O. */
#pragma once

#include "walrelay/postgres/catalog.h"

/* Whether the publication should contain exactly the configured tables: the relay created it, and no Debezium file's
 * filters select among its tables. */
[[nodiscard]] bool catalog_is_publication_exclusive(const struct catalog *catalog);

/* Sets the error for `table_sql_name`, which is in the relay's own publication but is not configured. Returns false. */
bool catalog_set_unconfigured_error(const struct catalog *catalog, const char *table_sql_name,
                                    const char *publication_sql_name, struct error *error);
