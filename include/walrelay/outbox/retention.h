/* Deletes or archives old outbox rows that are known to be delivered. Blocks.
 *
 * The evidence is a delivery watermark: a snapshot, and an LSN read after it. Every transaction that had committed by
 * the snapshot lies before the LSN, so once the slot is confirmed up to the LSN, each of its rows is delivered or
 * dead-lettered, unless the stream never carried it. Marks exclude such rows, or else the caller's condition does. A
 * row's own timestamp proves nothing, since its transaction may commit much later. */
#pragma once

#include "walrelay/dead_letter/table.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/outbox/retention_config.h"
#include "walrelay/postgres/catalog.h"

constexpr size_t TIMESTAMP_TEXT_SIZE = 48;

struct delivery_watermark {
    uint64_t xid;                          /* every transaction before `xid` had ended */
    uint64_t lsn;                          /* 0 when polling, where the marks are the evidence */
    char cutoff_time[TIMESTAMP_TEXT_SIZE]; /* the time of the snapshot minus --retain */
};

/* The expired rows of one table that are kept because they may not have been sent. Dead-lettered rows do not count. */
struct kept_rows {
    uint64_t count;
    char first_time[TIMESTAMP_TEXT_SIZE];
    char last_time[TIMESTAMP_TEXT_SIZE];
};

/* One pass over one table. A zeroed pass has not begun. The counts accumulate if the struct is reused. */
struct delete_pass {
    struct buffer statement; /* removes the rows of the blocks from $1 up to but excluding $2; the caller frees it */
    uint64_t next_block;
    uint64_t end_block;
    uint64_t removed_row_count;
    uint64_t dropped_partition_count;
    struct kept_rows kept; /* of the latest table only */
};

/* The arguments of delete_pass_begin. All are borrowed. */
struct delete_pass_target {
    const struct retention_config *config;
    const struct mark_config *mark_config;
    const struct catalog *catalog; /* just loaded */
    const struct outbox_table *table;
    const struct dead_letter_table *dead_letters; /* already looked up; its connection is used */
    const struct delivery_watermark *watermark;
    /* Unless marks are enabled: a parenthesised SQL condition that every row meets if the stream never carried it. */
    const char *unsent_condition;
    bool should_ignore_row_filter; /* only if every row meets `unsent_condition`: the filtered rows are counted too */
};

/* Fails unless every outbox has a time column, and the role may delete and archive its rows. Writes nothing. */
[[nodiscard]] bool retention_check_tables(struct connection *connection, const struct retention_config *config,
                                          const struct catalog *catalog, struct error *error);
/* Reads a watermark for the current time. */
[[nodiscard]] bool retention_read_watermark(struct connection *connection, const struct retention_config *config,
                                            bool is_polling, struct delivery_watermark *watermark, struct error *error);

/* Call only once the watermark's LSN is confirmed. Drops the expired partitions, and finds the blocks with old rows. */
[[nodiscard]] bool delete_pass_begin(struct delete_pass *pass, const struct delete_pass_target *target,
                                     struct error *error);
/* Removes the old rows of the next few blocks. */
[[nodiscard]] bool delete_pass_continue(struct delete_pass *pass, struct connection *connection, struct error *error);

static inline bool delete_pass_is_finished(const struct delete_pass *pass) {
    return pass->next_block >= pass->end_block;
}
