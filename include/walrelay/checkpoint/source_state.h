/* What a slot source stores in the `source_state` of a checkpoint, and its JSON. No I/O; any thread. For example:
 *
 *     {"publication":[16390,741,90210,0],
 *      "tables":[{"name":"public.outbox","oid":16385,"entries":[[16385,741]]}],
 *      "delivered":[[752,22950720,1799409600000000]],
 *      "unsent":[...]}
 *
 * The arrays of numbers hold the fields of publication_version, publication_entry and xid_watermark, in the order of
 * their declaration. A decoder ignores members that it does not know. */
#pragma once

#include "walrelay/checkpoint/table_set.h"
#include "walrelay/checkpoint/unsent_ranges.h"
#include "walrelay/checkpoint/xid_history.h"

enum snapshot_kind { SNAPSHOT_NONE, SNAPSHOT_BACKFILL, SNAPSHOT_RECOVERY };

/* The table rows that must be sent before the stream starts. */
struct snapshot_plan {
    enum snapshot_kind kind;
    uint64_t max_age_ms; /* of a backfill's rows; 0: any age */
    uint64_t min_xid;    /* a recovery sends the rows of this transaction, an xid8, and later ones; 0: every row */
    /* If not 0, a restore may have reused transaction ids, so a recovery also sends the rows whose time column is after
     * this time. Since the Unix epoch. */
    int64_t min_time_us;
    struct xid_watermark watermark; /* counts as delivered once the snapshot is; may be zeroed */
    json_t *token;                  /* owned: where to resume; nullptr before the snapshot has been opened */
};

/* A zeroed state is that of a slot without a checkpoint. */
struct source_state {
    struct table_set tables;
    struct xid_history delivered;
    struct snapshot_plan snapshot;
    /* The last recovery covers the commits before this LSN. The stream continues there if it meets changes that it
     * cannot decode because the publication did not exist at their time. */
    uint64_t recovered_lsn;
};

/* Frees the contents and zeroes `state`. */
void source_state_free(struct source_state *state);
/* Removes the snapshot plan from `state`, including each table's `should_send_all`. */
void source_state_clear_snapshot(struct source_state *state);

/* Appends the JSON object for `state` and `unsent` to `json`. Equal contents give equal text. */
void source_state_encode(const struct source_state *state, const struct unsent_ranges *unsent, struct buffer *json);
/* Replaces the contents of `state` and `unsent`. Empty `json` gives zeroed ones, and so does a failure. */
[[nodiscard]] bool source_state_decode(struct slice json, struct source_state *state, struct unsent_ranges *unsent,
                                       struct error *error);
