/* The catalog metadata of columns that pgoutput omits and typed formats need. Blocks. */
#pragma once

#include "walrelay/model/relation.h"
#include "walrelay/postgres/connection.h"

/* Completes each column of `relation`, which describes table `oid` at some earlier time. Domains become their base
 * types. A column that has since been dropped becomes optional, with no default. */
[[nodiscard]] bool column_metadata_load(struct connection *connection, uint32_t oid, struct relation *relation,
                                        struct error *error);
