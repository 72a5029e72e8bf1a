/* The logic of `status`: measures a pipeline on the servers, whether or not a relay is running. Blocks. */
#pragma once

#include "walrelay/config/pipeline_config.h"
#include "walrelay/metrics/stats.h"

enum gap_state {
    GAP_STATE_UNKNOWN, /* there is no checkpoint, or it was not compared */
    GAP_STATE_ABSENT,
    GAP_STATE_FOUND,
};

struct status_report {
    char slot_name[NAME_SIZE];
    struct database_stats database;
    enum gap_state gap_state;
    struct error gap; /* with GAP_STATE_FOUND, the error on which a relay would block */
    bool is_polling;
    bool has_unmarked_row_count;
    uint64_t unmarked_row_count; /* the rows that a poll would read */
    bool has_lag;
    uint64_t lag_ms;               /* the age of the oldest unconfirmed event or unmarked row; 0 when there is none */
    uint64_t wal_bytes_per_second; /* written by the server; not measured when polling */
    const struct string_list *groups; /* the consumer groups, borrowed from the configuration */
    struct group_lag *group_lags;     /* one for each of `groups` */
};

/* Fills `report`; when streaming, it takes one second to measure the WAL rate. A failure to measure the lag, the
 * gap or the consumer groups is logged, and leaves those values unknown. Call status_report_free also after a failure.
 */
[[nodiscard]] bool status_report_load(const struct pipeline_config *config, struct status_report *report,
                                      struct error *error);
/* Frees the contents of `report`. */
void status_report_free(struct status_report *report);
