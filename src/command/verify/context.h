/* The state of one verifier run, and the passes that fill it. Private to this directory. The passes block. */
#pragma once

#include "walrelay/base/containers.h"
#include "walrelay/command/verify/expected_records.h"
#include "walrelay/command/verify/topic_history.h"
#include "walrelay/command/verify/verifier.h"
#include "walrelay/kafka/partitioner.h"
#include "walrelay/kafka/topic_scan.h"
#include "walrelay/source/database_client.h"

/* Progress is reported once for this many rows or records. */
constexpr uint64_t PROGRESS_REPORT_INTERVAL = 1'024;

/* A topic for which at least one record is expected. */
struct verified_topic {
    const char *name;
    uint16_t index;        /* in the verifier's `topics` */
    const char *id_header; /* the header that holds the event id, or nullptr */
    bool is_cleanup_policy_known;
    bool is_compacted;
    bool has_open_transaction;    /* an open Kafka transaction hides records at the end of a partition */
    int64_t earliest_row_time_ms; /* 0 when some row has no time */
    struct topic_scan scan;
    struct topic_history history;
    UT_hash_handle hh;
};

/* Why an event is dead-lettered, filtered out or unroutable. The capacity of `annotations` bounds their number. */
struct event_annotation {
    size_t entry_index;
    const char *reason;            /* may be nullptr */
    const char *blocking_event_id; /* may be nullptr */
};

struct verifier {
    const struct pipeline_config *config;
    const struct row_selection_config *selection; /* empty for `find` */
    const char *target_id;                        /* the event id that `find` searches for; nullptr for `verify` */
    verifier_progress_function *report_progress;
    void *progress_context;
    struct arena arena;
    struct database_client database;
    struct kafka_consumer *consumer;

    struct expected_records expected;
    struct verified_topic **topics;
    size_t topic_count;
    struct verified_topic *topics_by_name; /* hash table */
    uint64_t read_record_count;
    struct event_annotation annotations[2 * MAX_REPORTED_DIFFERENCES];
    size_t annotation_count;

    /* Set by the pending pass. */
    const char *pending_reason;               /* the report's detail for entries with EXPECTED_PENDING */
    const char *pending_check_failure_reason; /* why the pending events could not be listed, or nullptr */
    bool is_slot_unreadable;        /* decoding the slot failed, so an event that is not in Kafka may be lost */
    const char *unusable_slot_note; /* why no event can be pending, or nullptr */
};

/* How much of the topics a topic pass reads. No record is read twice. */
enum scan_scope {
    SCAN_FROM_ROW_TIME,  /* the expected partitions, from shortly before the earliest row's time to their ends */
    SCAN_ALL_OFFSETS,    /* the same partitions in full */
    SCAN_ALL_PARTITIONS, /* every partition in full */
};

/* table_pass.c: fills `expected` and `topics` from the selected rows. */
[[nodiscard]] bool verifier_read_rows(struct verifier *verifier, struct error *error);
/* topic_pass.c: matches the topics' records against `expected`. */
[[nodiscard]] bool verifier_read_topics(struct verifier *verifier, enum scan_scope scope, struct error *error);
/* topic_pass.c: after the last topic pass, sets EXPECTED_MOVED where it applies. */
void verifier_flag_moved_records(struct verifier *verifier);
/* pending_pass.c: sets EXPECTED_PENDING and EXPECTED_DEAD_LETTERED on the unresolved entries. */
[[nodiscard]] bool verifier_flag_undelivered_events(struct verifier *verifier, struct error *error);

/* event_status.c: these do no I/O. */

/* Stores copies of `reason` and `blocking_event_id` for an entry, unless `annotations` is full. */
void verifier_annotate_entry(struct verifier *verifier, size_t entry_index, const char *reason,
                             const char *blocking_event_id);
/* Returns the partition of the record of `entry`: ANY_PARTITION without a key or while the topic is missing. */
[[nodiscard]] int32_t verifier_get_expected_partition(const struct verifier *verifier,
                                                      const struct expected_record *entry);
/* Derives the status of `entry` from its flags and its topic's history. */
[[nodiscard]] enum event_status verifier_get_event_status(const struct verifier *verifier,
                                                          const struct expected_record *entry);
/* True when `entry` counts as pending only because the slot could not be decoded. */
[[nodiscard]] bool verifier_is_undetermined(const struct verifier *verifier, const struct expected_record *entry);
/* Builds the report for `entry`. Takes time linear in the number of differences. */
[[nodiscard]] struct event_report verifier_build_report(struct verifier *verifier, const struct expected_record *entry);
