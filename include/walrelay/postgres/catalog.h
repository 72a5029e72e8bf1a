/* The configured tables and their publication, as the system catalogs describe them at one time. The functions that
 * take a connection block. A loaded catalog may be read from several threads. */
#pragma once

#include "walrelay/model/relation.h"
#include "walrelay/model/setup_state.h"
#include "walrelay/postgres/capture_config.h"
#include "walrelay/postgres/connection.h"

/* Every transaction before `xid` had ended when the WAL insert position was `lsn`, at `time_us`. */
struct xid_watermark {
    uint64_t xid; /* an xid8; 0 means that there is no watermark */
    uint64_t lsn;
    int64_t time_us; /* on the server's clock, since the Unix epoch */
};

/* The catalog row that puts a table into the publication. A table that leaves and returns gets a new row. */
struct publication_entry {
    uint32_t table_oid;
    uint32_t xid; /* the row's xmin */
};

/* Identifies a version of the publication's row in pg_publication. Zeroed when there is no publication. */
struct publication_version {
    uint32_t oid;
    uint32_t xid;           /* the row's xmin */
    uint32_t settings_hash; /* of its name, owner and options */
    /* The line pointers before the row that hold no live row. Each ALTER PUBLICATION of the row adds one. */
    uint32_t dead_row_count;
};

struct outbox_table {
    uint32_t oid;
    char *sql_name;                     /* qualified and quoted */
    struct relation *all_columns;       /* every column of the table */
    struct relation *published_columns; /* the columns that the stream carries */
    char *row_filter;                   /* the publication's WHERE condition, or nullptr */
    const char *id_column;              /* set by the caller once the table's columns have been validated */
    /* Of the table, and of those partitions and inheritance children that are published separately. */
    struct publication_entry *entries;
    size_t entry_count;
    bool has_column_list; /* the publication omits a column that it could send */
    bool is_partition;
    bool lacks_replica_identity;    /* publishing its updates would make them fail */
    bool is_unpublished;            /* the table or one of its partitions is not in the publication */
    bool is_published_by_partition; /* rows arrive under their partitions' names */
};

/* The SQL condition that a published row meets. */
static inline const char *outbox_table_get_row_filter(const struct outbox_table *table) {
    return table->row_filter ? table->row_filter : "true";
}

/* Requires `table->id_column`. */
[[nodiscard]] bool outbox_table_has_integer_id(const struct outbox_table *table);

/* A zeroed catalog is empty. */
struct catalog {
    const struct capture_config *config;
    enum publication_state publication_state;
    bool publishes_updates_or_deletes; /* these fail on a published table that has no replica identity */
    struct outbox_table *tables;
    size_t table_count;
    struct buffer captured_table_oids; /* the tables and their partitions, as the text of an oid[] */
    struct error unpublished_error;    /* set when some inserts are not published */
    struct error unconfigured_error;   /* set when the relay's own publication has a table that is not configured */
    struct buffer publish_hint;        /* how to fix `unpublished_error`, usually as SQL */
    bool publishes_inserts;
    struct publication_version publication_version;

    /* The server's state just before the publication and the tables were read. */
    uint64_t wal_end_lsn; /* the flush position */
    struct xid_watermark watermark;
    uint64_t next_xid;            /* an xid8 after that of every completed transaction */
    int64_t server_start_time_us; /* since the Unix epoch */
};

/* Loads the tables in `table_names` and the state of the publication, whose comment may name `slot`. Fails when a table
 * is missing or unlogged. The caller frees `catalog` in either case. */
[[nodiscard]] bool catalog_load(struct connection *connection, const struct capture_config *config,
                                const struct string_list *table_names, const char *slot, struct catalog *catalog,
                                struct error *error);
/* Frees the contents and zeroes `catalog`. */
void catalog_free(struct catalog *catalog);

/* Fails when the publication is missing, or omits some of the inserts. */
[[nodiscard]] bool catalog_check_published(const struct catalog *catalog, struct error *error);
/* Returns the configured table with this name, or nullptr. */
[[nodiscard]] const struct outbox_table *catalog_find_table_by_name(const struct catalog *catalog, const char *schema,
                                                                    const char *name);
/* Whether a configured table has this `oid`, or this `schema` and `name`. */
[[nodiscard]] bool catalog_contains_table(const struct catalog *catalog, uint32_t oid, const char *schema,
                                          const char *name);
/* Returns the exact name of the column that gives the rows of `table` their age. Returns nullptr if there is none. */
[[nodiscard]] const char *catalog_find_time_column(const struct catalog *catalog, const struct outbox_table *table,
                                                   struct error *error);

enum table_classification {
    TABLE_NOT_YET_VISIBLE, /* the transaction is in the WAL, but other sessions cannot see it yet */
    TABLE_OUTBOX,
    TABLE_IGNORED,
};

/* Determines whether the rows that transaction `xid` inserted into table `oid`, described by `relation`, are events.
 * Fails with ERROR_ACTION_REQUIRED when an operator must decide. */
[[nodiscard]] bool catalog_classify_table(struct connection *connection, const struct catalog *catalog, uint32_t oid,
                                          const struct relation *relation, uint32_t xid,
                                          enum table_classification *classification, struct error *error);
