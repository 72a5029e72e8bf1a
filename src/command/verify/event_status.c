/* Derives each event's status and report from what the passes found. No I/O. */
#include <inttypes.h>

#include "context.h"

/* Returns nullptr for an entry that has no record. */
static const struct verified_topic *get_topic(const struct verifier *verifier, const struct expected_record *entry) {
    return entry->flags & EXPECTED_NO_RECORD ? nullptr : verifier->topics[entry->topic_index];
}

int32_t verifier_get_expected_partition(const struct verifier *verifier, const struct expected_record *entry) {
    const struct verified_topic *topic = get_topic(verifier, entry);
    if (!topic) return ANY_PARTITION;
    if (entry->partition >= 0) return entry->partition;
    if (topic->scan.partition_count == 0 || entry->key_hash == NO_KEY) return ANY_PARTITION;
    return entry->key_hash % topic->scan.partition_count;
}

void verifier_annotate_entry(struct verifier *verifier, size_t entry_index, const char *reason,
                             const char *blocking_event_id) {
    if (verifier->annotation_count == COUNT_OF(verifier->annotations)) return;
    verifier->annotations[verifier->annotation_count++] = (struct event_annotation){
        .entry_index = entry_index,
        .reason = arena_copy(&verifier->arena, slice_from_string(reason)).ptr,
        .blocking_event_id = arena_copy(&verifier->arena, slice_from_string(blocking_event_id)).ptr,
    };
}

/* Returns the latest annotation of `entry`, or a zeroed one. */
static struct event_annotation find_annotation(const struct verifier *verifier, const struct expected_record *entry) {
    size_t entry_index = (size_t)(entry - verifier->expected.entries);
    for (size_t i = verifier->annotation_count; i > 0; i--)
        if (verifier->annotations[i - 1].entry_index == entry_index) return verifier->annotations[i - 1];
    return (struct event_annotation){};
}

/* True when the record of `entry` may have been sent to `partition`, under the current or an earlier partition count.
 */
static bool is_candidate_partition(const struct verifier *verifier, const struct verified_topic *topic,
                                   const struct expected_record *entry, int32_t partition) {
    int32_t expected_partition = verifier_get_expected_partition(verifier, entry);
    if (expected_partition == partition || expected_partition == ANY_PARTITION) return true;
    if (entry->partition >= 0) return false;
    return topic_history_was_key_on_partition(&topic->history, entry->key_hash, partition, entry->row_time_ms);
}

/* True when records were deleted from a candidate partition, and all that remain there are newer than the row. */
static bool is_expired(const struct verifier *verifier, const struct verified_topic *topic,
                       const struct expected_record *entry) {
    for (int32_t partition = 0; partition < topic->scan.partition_count; partition++) {
        if (topic->scan.partitions[partition].log_start_offset <= 0) continue;
        if (is_candidate_partition(verifier, topic, entry, partition) &&
            topic_history_starts_after(&topic->history, partition, entry->row_time_ms))
            return true;
    }
    return false;
}

static bool is_older_than_all_records(const struct verified_topic *topic, const struct expected_record *entry) {
    for (int32_t partition = 0; partition < topic->scan.partition_count; partition++)
        if (!topic_history_starts_after(&topic->history, partition, entry->row_time_ms)) return false;
    return entry->row_time_ms > 0;
}

/* With several outbox tables, a record that has the same id and other content may come from another table. */
static bool has_single_table(const struct verifier *verifier) {
    return verifier->database.catalog.table_count == 1;
}

static enum event_status get_status_without_record(const struct verifier *verifier,
                                                   const struct expected_record *entry) {
    const struct verified_topic *topic = get_topic(verifier, entry);
    bool is_pending = entry->flags & EXPECTED_PENDING;
    if (entry->flags & EXPECTED_FILTERED) return EVENT_STATUS_FILTERED;
    if (entry->flags & EXPECTED_DEAD_LETTERED) return EVENT_STATUS_DEAD_LETTERED;
    if ((entry->flags & EXPECTED_CONTENT_DIFFERS) && (has_single_table(verifier) || !is_pending))
        return EVENT_STATUS_CHANGED;
    if (entry->flags & EXPECTED_REPLAYED) return EVENT_STATUS_DELIVERED;
    if (is_pending) return EVENT_STATUS_PENDING;
    if (entry->flags & EXPECTED_NO_ROW) return EVENT_STATUS_NOT_IN_TABLE;
    if (verifier->pending_check_failure_reason) return EVENT_STATUS_PENDING;
    if (!topic) return EVENT_STATUS_MISSING;
    if (topic->has_open_transaction) return EVENT_STATUS_PENDING;
    if (is_expired(verifier, topic, entry)) return EVENT_STATUS_EXPIRED;
    if (topic_history_is_key_overwritten(&topic->history, entry->key_hash, entry->row_time_ms))
        return EVENT_STATUS_COMPACTED;
    return EVENT_STATUS_MISSING;
}

enum event_status verifier_get_event_status(const struct verifier *verifier, const struct expected_record *entry) {
    if (!(entry->flags & EXPECTED_FOUND)) return get_status_without_record(verifier, entry);
    if (verifier->target_id) return EVENT_STATUS_DELIVERED;
    if ((entry->flags & EXPECTED_CONTENT_DIFFERS) && has_single_table(verifier)) return EVENT_STATUS_CHANGED;
    if (entry->flags & EXPECTED_MOVED) return EVENT_STATUS_MOVED;
    if (entry->flags & EXPECTED_DUPLICATED) return EVENT_STATUS_DUPLICATED;
    return EVENT_STATUS_DELIVERED;
}

bool verifier_is_undetermined(const struct verifier *verifier, const struct expected_record *entry) {
    if (!verifier->is_slot_unreadable || (entry->flags & EXPECTED_PENDING)) return false;
    return verifier_get_event_status(verifier, entry) == EVENT_STATUS_PENDING;
}

static const char *describe_missing_event(struct verifier *verifier, const struct expected_record *entry) {
    const struct verified_topic *topic = get_topic(verifier, entry);
    if (!topic) {
        const char *reason = find_annotation(verifier, entry).reason;
        return reason ? arena_printf(&verifier->arena, "the row cannot be routed: %s", reason)
                      : "the row cannot be routed";
    }
    if (topic->scan.partition_count == 0) return "the topic does not exist";
    if (!topic->is_cleanup_policy_known) return "without DescribeConfigs on the topic, compaction cannot be ruled out";
    if (is_older_than_all_records(topic, entry))
        return "the row is older than the topic's records, and may predate the slot";
    return nullptr;
}

static const char *describe_pending_event(const struct verifier *verifier, const struct expected_record *entry) {
    if (entry->flags & EXPECTED_PENDING) return verifier->pending_reason;
    if (verifier->pending_check_failure_reason) return verifier->pending_check_failure_reason;
    return "an open Kafka transaction hides the end of the topic";
}

static const char *describe_differing_parts(unsigned parts) {
    static const char *const descriptions[] = {
        [RECORD_PART_KEY] = "differs in its key",
        [RECORD_PART_VALUE] = "differs in its value",
        [RECORD_PART_KEY | RECORD_PART_VALUE] = "differs in its key and value",
        [RECORD_PART_HEADERS] = "differs in its headers",
        [RECORD_PART_KEY | RECORD_PART_HEADERS] = "differs in its key and headers",
        [RECORD_PART_VALUE | RECORD_PART_HEADERS] = "differs in its value and headers",
        [RECORD_PART_KEY | RECORD_PART_VALUE | RECORD_PART_HEADERS] = "differs in its key, value and headers",
    };
    assert(parts < COUNT_OF(descriptions));
    return descriptions[parts];
}

/* Returns the record in Kafka that determined `status`, or nullptr. */
static const struct record_match *find_deciding_match(const struct expected_records *expected,
                                                      const struct expected_record *entry, enum event_status status) {
    switch (status) {
    case EVENT_STATUS_DELIVERED:
        return expected_records_find_match(expected, entry,
                                           entry->flags & EXPECTED_FOUND ? EXPECTED_FOUND : EXPECTED_REPLAYED);
    case EVENT_STATUS_DUPLICATED:
        return expected_records_find_match(expected, entry, EXPECTED_DUPLICATED);
    case EVENT_STATUS_CHANGED:
        return expected_records_find_match(expected, entry, EXPECTED_CONTENT_DIFFERS);
    case EVENT_STATUS_MOVED:
        return expected_records_find_match(expected, entry, EXPECTED_WRONG_PARTITION);
    default:
        return nullptr;
    }
}

static const char *describe_status(struct verifier *verifier, const struct expected_record *entry,
                                   enum event_status status, const struct record_match *match) {
    if ((entry->flags & EXPECTED_WRONG_PARTITION) && (status == EVENT_STATUS_MOVED || status == EVENT_STATUS_DELIVERED))
        return arena_printf(&verifier->arena, "a relay would send it to partition %" PRId32,
                            verifier_get_expected_partition(verifier, entry));
    const char *reason = find_annotation(verifier, entry).reason;
    switch (status) {
    case EVENT_STATUS_DELIVERED:
        return entry->flags & EXPECTED_FOUND ? nullptr : "by a replay";
    case EVENT_STATUS_PENDING:
        return describe_pending_event(verifier, entry);
    case EVENT_STATUS_DEAD_LETTERED:
        return reason ? reason : "the event is due for redelivery by a relay";
    case EVENT_STATUS_FILTERED:
        return reason ? reason : "the connector's transforms drop the event";
    case EVENT_STATUS_EXPIRED:
        return "the row is older than the oldest record that the topic retains";
    case EVENT_STATUS_COMPACTED:
        return "the topic is compacted, and the key has a later event";
    case EVENT_STATUS_NOT_IN_TABLE:
        return "no outbox table has a row with this id; the row may have been deleted";
    case EVENT_STATUS_MISSING:
        return describe_missing_event(verifier, entry);
    case EVENT_STATUS_CHANGED:
        return match ? describe_differing_parts(match->differing_parts) : nullptr;
    default:
        return nullptr;
    }
}

struct event_report verifier_build_report(struct verifier *verifier, const struct expected_record *entry) {
    const struct verified_topic *topic = get_topic(verifier, entry);
    enum event_status status = verifier_get_event_status(verifier, entry);
    const struct record_match *match = find_deciding_match(&verifier->expected, entry, status);
    struct event_report report = {
        .status = status,
        .event_id = expected_records_get_id(&verifier->expected, entry),
        .topic_name = topic ? topic->name : nullptr,
        .partition = match ? match->location.partition : verifier_get_expected_partition(verifier, entry),
        .location = match ? &match->location : nullptr,
        .detail = describe_status(verifier, entry, status, match),
    };
    if (!(entry->flags & EXPECTED_NO_ROW))
        report.table_name = verifier->database.catalog.tables[entry->table_index].sql_name;
    if (status == EVENT_STATUS_DEAD_LETTERED)
        report.blocking_event_id = find_annotation(verifier, entry).blocking_event_id;
    return report;
}
