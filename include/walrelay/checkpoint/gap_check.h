/* Compares a checkpoint with the slot, the server's WAL history and the tables, and describes the gap that it finds.
 * Changes nothing and keeps no state; any thread. */
#pragma once

#include "walrelay/checkpoint/source_state.h"
#include "walrelay/model/gap.h"

/* Why events may be missing, and from when. A zeroed struct means that there is no gap. */
struct gap {
    struct buffer causes; /* separated by "; " */
    uint64_t start_lsn;
    uint64_t end_lsn;
    int64_t start_time_us; /* since the Unix epoch; 0 when it is unknown */
    int64_t end_time_us;
};

/* When the check decodes the slot to find the checkpoint's last commit, if the slot is not past it. */
enum commit_verification { VERIFY_NEVER, VERIFY_AFTER_TABLE_GAP, VERIFY_ALWAYS };

struct gap_check_input {
    const struct source_identity *identity;
    const struct checkpoint *checkpoint; /* must exist */
    const struct source_state *state;    /* from `checkpoint` */
    const struct catalog *catalog;
    enum slot_state slot_state;
    /* Of a healthy slot, which is the staging slot while its snapshot is being sent. */
    const char *slot_name;
    uint64_t slot_lsn;
    bool should_reread_for_marks; /* see gap_input */
    enum commit_verification verification;
};

struct gap_report {
    struct gap gap;               /* the caller frees `gap.causes`, also after a failure */
    struct start_positions start; /* where a healthy slot resumes */
    uint64_t timeline_end_lsn;    /* see gap_input */
    bool has_table_gap;
    struct xid_history delivered; /* the watermarks of the state that belong to this server's history */
    /* The server may have been restored after the newest of those watermarks, and then has reused transaction ids. */
    bool may_have_reused_xids;
};

/* Fills `report`. A gap is not a failure. Blocks, and needs a replication connection. */
[[nodiscard]] bool gap_check_run(struct connection *connection, const struct gap_check_input *input,
                                 struct gap_report *report, struct error *error);

/* Whether `gap` is one, as opposed to zeroed. */
static inline bool gap_exists(const struct gap *gap) {
    return gap->causes.len > 0;
}

/* Sets the range of `gap` to run from `delivered`, which may be zeroed, to the time when `catalog` was loaded. */
void gap_set_range(struct gap *gap, struct xid_watermark delivered, const struct catalog *catalog);
/* Sets the ERROR_CODE_GAP that describes `gap` for slot `slot_name` and the tables of `catalog`. Returns false. */
bool gap_set_error(const struct gap *gap, const char *slot_name, const struct catalog *catalog, struct error *error);
