#include "walrelay/command/verify/verifier.h"

#include <inttypes.h>
#include <stdlib.h>

#include "context.h"
#include "walrelay/kafka/offsets.h"

struct verifier *verifier_create(const struct pipeline_config *config, verifier_progress_function *report_progress,
                                 void *context) {
    struct verifier *verifier = memory_allocate(1, sizeof *verifier);
    verifier->config = config;
    verifier->report_progress = report_progress;
    verifier->progress_context = context;
    return verifier;
}

void verifier_destroy(struct verifier *verifier) {
    HASH_CLEAR(hh, verifier->topics_by_name);
    for (size_t i = 0; i < verifier->topic_count; i++) {
        topic_scan_free(&verifier->topics[i]->scan);
        topic_history_free(&verifier->topics[i]->history);
    }
    free((void *)verifier->topics);
    expected_records_free(&verifier->expected);
    kafka_consumer_destroy(verifier->consumer);
    database_client_close(&verifier->database);
    arena_free(&verifier->arena);
    free(verifier);
}

static bool open_connections(struct verifier *verifier, struct error *error) {
    const struct source_config *source = &verifier->config->source;
    if (!database_client_connect(&verifier->database, source, nullptr, source->give_up_after_ms, error)) return false;
    if (!database_client_resolve_tables(&verifier->database, error)) return false;
    /* Reading Kafka can take longer than the idle timeout that every connection starts with. */
    if (!connection_execute(verifier->database.connection, "set up the session", SQL("SET idle_session_timeout = 0"),
                            error))
        return false;
    verifier->consumer = kafka_consumer_create(&verifier->config->kafka, error);
    if (!verifier->consumer) return false;
    return kafka_consumer_connect(verifier->consumer, error);
}

static bool has_unresolved_entries(const struct verifier *verifier) {
    for (size_t i = 0; i < verifier->expected.count; i++)
        if (expected_record_is_unresolved(&verifier->expected.entries[i])) return true;
    return false;
}

/* Widens the search only while some entry is unresolved. */
static bool resolve_entries(struct verifier *verifier, struct error *error) {
    if (!verifier_read_topics(verifier, SCAN_FROM_ROW_TIME, error)) return false;
    if (!has_unresolved_entries(verifier)) return true;
    if (!verifier_flag_undelivered_events(verifier, error)) return false;
    /* An event may have reached Kafka while the slot and the dead letters were read. */
    if (!verifier_read_topics(verifier, SCAN_FROM_ROW_TIME, error)) return false;
    if (!has_unresolved_entries(verifier)) return true;
    if (!verifier_read_topics(verifier, SCAN_ALL_OFFSETS, error)) return false;
    /* `verify` has read every partition already. */
    if (!verifier->target_id || !has_unresolved_entries(verifier)) return true;
    return verifier_read_topics(verifier, SCAN_ALL_PARTITIONS, error);
}

static bool run_passes(struct verifier *verifier, struct error *error) {
    assert(!verifier->database.connection);
    bool ok = open_connections(verifier, error);
    if (ok) ok = verifier_read_rows(verifier, error);
    if (ok) ok = resolve_entries(verifier, error);
    verifier->report_progress(verifier->progress_context, (struct backlog){}, 0);
    return ok;
}

static void add_note(struct verify_result *result, const char *note) {
    assert(result->note_count < MAX_VERIFY_NOTES);
    result->notes[result->note_count++] = note;
}

static void summarize_entries(struct verifier *verifier, struct verify_result *result) {
    uint64_t repartitioned_count = 0;
    const char *pending_reason = nullptr;
    for (size_t i = 0; i < verifier->expected.count; i++) {
        const struct expected_record *entry = &verifier->expected.entries[i];
        enum event_status status = verifier_get_event_status(verifier, entry);
        result->status_counts[status]++;
        if ((entry->flags & EXPECTED_WRONG_PARTITION) && !(entry->flags & EXPECTED_MOVED)) repartitioned_count++;
        if (verifier_is_undetermined(verifier, entry)) result->undetermined_count++;
        if (status == EVENT_STATUS_PENDING && !pending_reason)
            pending_reason = verifier_build_report(verifier, entry).detail;
        if (!event_status_is_difference(status)) continue;
        result->difference_count++;
        if (result->reported_difference_count < MAX_REPORTED_DIFFERENCES)
            result->differences[result->reported_difference_count++] = verifier_build_report(verifier, entry);
    }

    if (pending_reason) {
        if (verifier->pending_check_failure_reason) pending_reason = verifier->pending_check_failure_reason;
        add_note(result, arena_printf(&verifier->arena, "in flight, and not compared: %s", pending_reason));
    }
    if (result->status_counts[EVENT_STATUS_MISSING] > 0 && verifier->unusable_slot_note)
        add_note(result, verifier->unusable_slot_note);
    if (repartitioned_count > 0)
        add_note(result,
                 arena_printf(&verifier->arena,
                              "%" PRIu64 " records are on the partitions that a smaller partition count assigns to "
                              "their keys, so partitions were presumably added later",
                              repartitioned_count));
    if (result->row_count == 0) add_note(result, "no row was selected, so nothing was compared");
}

bool verifier_verify_rows(struct verifier *verifier, const struct row_selection_config *selection,
                          struct verify_result *result, struct error *error) {
    verifier->selection = selection;
    if (!run_passes(verifier, error)) return false;
    verifier_flag_moved_records(verifier);
    *result = (struct verify_result){
        .row_count = verifier->expected.count,
        .read_record_count = verifier->read_record_count,
    };
    summarize_entries(verifier, result);
    return true;
}

bool verifier_find_event(struct verifier *verifier, const char *event_id, struct find_result *result,
                         struct error *error) {
    static const struct row_selection_config empty_selection = {};
    assert(event_id);
    verifier->selection = &empty_selection;
    verifier->target_id = event_id;
    verifier->expected.should_keep_found_matches = true;
    if (!run_passes(verifier, error)) return false;

    struct event_report *reports = ARENA_NEW(&verifier->arena, struct event_report, verifier->expected.count);
    *result = (struct find_result){
        .reports = reports,
        .report_count = verifier->expected.count,
        .unusable_slot_note = verifier->unusable_slot_note,
    };
    for (size_t i = 0; i < verifier->expected.count; i++) {
        const struct expected_record *entry = &verifier->expected.entries[i];
        reports[i] = verifier_build_report(verifier, entry);
        if (event_status_is_difference(reports[i].status)) result->has_difference = true;
        if (verifier_is_undetermined(verifier, entry)) result->has_undetermined_event = true;
    }
    return true;
}

bool verifier_get_committed_offset(struct verifier *verifier, const char *group, const struct event_report *report,
                                   int64_t *offset, struct error *error) {
    assert(report->location);
    return offsets_read_committed(verifier->consumer, group, report->topic_name, report->partition, offset, error);
}
