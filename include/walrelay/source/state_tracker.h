/* Keeps the source state of a slot source current during a term, and counts gaps and recoveries across terms.
 *
 * The source embeds the struct. The task that starts a term owns it until that task has finished. After that it belongs
 * to the loop thread, except where a function says otherwise. */
#pragma once

#include <stdatomic.h>

#include "walrelay/checkpoint/gap_check.h"

/* Set `unsent` and `is_persistent`, and zero the other fields. */
struct state_tracker {
    struct unsent_ranges *unsent; /* the term's */
    bool is_persistent;           /* the state reaches Kafka; otherwise `unsent` stays empty */

    struct source_state state;
    /* The oldest and the newest watermark whose LSN delivery has yet to reach. Unused elements are zeroed. */
    struct xid_watermark pending[2];

    /* The remaining fields keep their values from one term to the next. */
    struct gap gap; /* as it was first detected; only tasks use it */
    atomic_bool has_gap;
    _Atomic uint64_t gap_count;
    _Atomic uint64_t recovery_count;
};

/* The result of one publication check, which the worker prepares and the loop thread applies. */
struct state_update {
    struct xid_watermark delivered; /* the state's newest when the check began */
    struct xid_watermark watermark;
    struct table_set tables;
    struct unsent_ranges unsent;
    bool has_unsent_changed;
};

/* Frees the contents and zeroes `update`. */
void state_update_free(struct state_update *update);
/* Frees and resets the fields of the current term. */
void state_tracker_end_term(struct state_tracker *tracker);
/* Frees the contents of `tracker`, which must not be in a term. */
void state_tracker_free(struct state_tracker *tracker);

/* Any task. Counts `gap` unless it is already counted, and sets its error. While its causes stay the same, so does the
 * message. Returns false. */
bool state_tracker_report_gap(struct state_tracker *tracker, const struct gap *gap, const char *slot_name,
                              const struct catalog *catalog, struct error *error);
/* Any thread. Counts a gap, unless the last one is still open. */
void state_tracker_count_gap(struct state_tracker *tracker);
/* Any task. Records that there is no gap, or that a recovery covers it. */
void state_tracker_clear_gap(struct state_tracker *tracker);

/* Prepares `update`, which must be zeroed or from an earlier check, for state_tracker_check_catalog. */
void state_tracker_begin_update(const struct state_tracker *tracker, struct state_update *update);
/* Worker. Fails unless the tables of `catalog` are published and continue the state. Fills `update`. */
[[nodiscard]] bool state_tracker_check_catalog(struct state_tracker *tracker, struct connection *connection,
                                               const char *slot_name, const struct catalog *catalog,
                                               struct state_update *update, struct error *error);
/* Moves the contents of `update` into the state. */
void state_tracker_apply_update(struct state_tracker *tracker, struct state_update *update);

/* Adds `watermark`, which counts as delivered once delivery reaches its LSN. It must be that of a catalog whose tables
 * continue the state. */
void state_tracker_add_watermark(struct state_tracker *tracker, struct xid_watermark watermark);
/* Records that every event up to `completed_lsn` is delivered. */
void state_tracker_record_completed(struct state_tracker *tracker, uint64_t completed_lsn);
/* Records that every row of the snapshot is delivered. */
void state_tracker_complete_snapshot(struct state_tracker *tracker);
/* Appends the state that is true once every event up to `lsn` is delivered, with `token` as the position of an
 * unfinished snapshot. Borrows `token`, which may be nullptr. */
void state_tracker_encode(const struct state_tracker *tracker, uint64_t lsn, json_t *token, struct buffer *json);
