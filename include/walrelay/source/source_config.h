/* The configuration of the sources that read from PostgreSQL. It is immutable once loaded, outlives every source, and
 * may be read from any thread. */
#pragma once

#include <stdint.h>

constexpr uint64_t BACKFILL_NONE = 0;
constexpr uint64_t BACKFILL_ALL = UINT64_MAX;

enum source_kind { SOURCE_STREAM, SOURCE_POLL };

/* What happens when the WAL holds an UPDATE of an outbox row. */
enum update_policy { UPDATES_IGNORED, UPDATES_WARN, UPDATES_BLOCK };

/* The command on whose behalf a source takes the leader lock. */
enum run_mode { RUN_MODE_RELAY, RUN_MODE_CREATE_SLOT, RUN_MODE_DROP_SLOT, RUN_MODE_RECOVER_SLOT };

/* What `run` does when it detects a gap. */
enum gap_policy { ON_GAP_BLOCK, ON_GAP_RECOVER };

/* Which rows a recovery sends: those that may have been missed, every row, or none. */
enum resend_scope { RESEND_GAP, RESEND_ALL, RESEND_NONE };

struct source_config {
    /* None of these is nullptr. */
    const struct connection_config *connection;
    const struct capture_config *capture;
    const struct record_config *record;
    const struct dead_letter_config *dead_letter;
    const struct mark_config *marks;
    const struct retention_config *retention;
    const struct retry_config *retry;

    enum source_kind kind;
    uint64_t poll_interval_ms;
    uint64_t backfill_max_age_ms; /* of the rows in the snapshot of a new slot; or BACKFILL_ALL or BACKFILL_NONE */
    uint64_t give_up_after_ms;    /* how long a one-shot command retries transient errors */
    bool should_stop_when_caught_up;
    bool should_force_drop;     /* `slot drop` does not check for undelivered events */
    bool is_exactly_once;       /* a copy of the Kafka option: the checkpoint is stored in each Kafka transaction */
    bool is_checkpoint_enabled; /* the checkpoint is stored in Kafka; false with `--checkpoint none` and when polling */
    bool has_brokers;           /* Kafka is configured; `slot create` and `slot drop` can run without it */
    enum gap_policy on_gap;
    enum resend_scope resend; /* of `slot recover`; `run --on-gap recover` always uses RESEND_GAP */
    bool is_dry_run;          /* `slot recover` logs what it would do, and changes nothing */

    /* The remaining fields come from a Debezium file, and are zero without one. */
    const char *config_path;              /* for messages only */
    const char *connector_slot_name;      /* the file's slot.name, even when --slot overrides it */
    const char *unsupported_snapshot_key; /* a key that changes the snapshot in a way that is not implemented */
    enum update_policy update_policy;
    bool has_assumed_converters;     /* the file leaves a converter to the worker, whose properties were not given */
    bool should_validate_in_standby; /* validate the tables while Debezium still holds the slot */
};

/* True when a command in `run_mode` cannot run without Kafka. The other commands use Kafka only to reset or remove the
 * checkpoint, and only if it is configured. */
[[nodiscard]] static inline bool run_mode_requires_kafka(enum run_mode run_mode, const struct source_config *config) {
    if (run_mode == RUN_MODE_CREATE_SLOT)
        return config->backfill_max_age_ms != BACKFILL_NONE || config->is_exactly_once;
    return run_mode != RUN_MODE_DROP_SLOT;
}
