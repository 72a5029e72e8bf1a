/* Determines which of the events that are not in Kafka are pending or dead-lettered. */
#include <stdlib.h>

#include "context.h"
#include "undelivered_events.h"
#include "walrelay/async/clock.h"
#include "walrelay/postgres/server.h"
#include "walrelay/postgres/slot.h"

/* Bounds the waits for the WAL flush and for the relay's confirmation together. */
constexpr uint64_t SLOT_WAIT_TIMEOUT_MS = 3'000;
constexpr uint64_t SLOT_POLL_INTERVAL_MS = 20;

struct pending_pass {
    struct verifier *verifier;
    uint32_t *unresolved_indexes; /* of the unresolved entries, sorted by event id */
    size_t unresolved_count;
    enum expected_flag flag; /* the flag that flag_event sets */
};

static const char *get_entry_id(const struct expected_records *expected, uint32_t entry_index) {
    return expected_records_get_id(expected, &expected->entries[entry_index]);
}

static int compare_entry_ids(const void *left, const void *right, void *expected) {
    return strcmp(get_entry_id(expected, *(const uint32_t *)left), get_entry_id(expected, *(const uint32_t *)right));
}

/* Returns the first position in `unresolved_indexes` whose id is not less than `event_id`. */
static size_t find_lower_bound(const struct pending_pass *pass, const char *event_id) {
    size_t low = 0;
    size_t high = pass->unresolved_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(get_entry_id(&pass->verifier->expected, pass->unresolved_indexes[middle]), event_id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A table that is not in the catalog is a partition, and may belong to any outbox table. */
static bool can_be_same_table(const struct catalog *catalog, const struct expected_record *entry,
                              const struct undelivered_event *event) {
    if (entry->flags & EXPECTED_NO_ROW) return true;
    const struct outbox_table *table = catalog_find_table_by_name(catalog, event->schema, event->table);
    return !table || table == &catalog->tables[entry->table_index];
}

/* Flags one unresolved entry that has the id and table of `event`. */
static void flag_event(void *self, const struct undelivered_event *event) {
    const struct pending_pass *pass = self;
    struct verifier *verifier = pass->verifier;
    char *event_id = memory_copy_substring(event->id.ptr ? event->id.ptr : "", event->id.len);
    for (size_t i = find_lower_bound(pass, event_id); i < pass->unresolved_count; i++) {
        uint32_t entry_index = pass->unresolved_indexes[i];
        if (strcmp(get_entry_id(&verifier->expected, entry_index), event_id) != 0) break;
        struct expected_record *entry = &verifier->expected.entries[entry_index];
        if ((entry->flags & pass->flag) || !can_be_same_table(&verifier->database.catalog, entry, event)) continue;
        entry->flags |= pass->flag;
        if (pass->flag == EXPECTED_DEAD_LETTERED)
            verifier_annotate_entry(verifier, entry_index, event->reason, event->blocking_event_id);
        break;
    }
    free(event_id);
}

/* An asynchronous commit is visible to queries before it is flushed, and only flushed WAL can be decoded. */
static bool wait_for_flush(struct connection *connection, uint64_t lsn, uint64_t deadline_ms, struct error *error) {
    while (true) {
        uint64_t flush_lsn;
        if (!server_query_flush_lsn(connection, &flush_lsn, error)) return false;
        if (flush_lsn >= lsn) return true;
        if (clock_get_monotonic_ms() > deadline_ms)
            return error_set(error, ERROR_TRANSIENT, "the latest commits are not yet flushed to disk");
        cancel_token_sleep(nullptr, SLOT_POLL_INTERVAL_MS);
    }
}

/* Checks at least once, and until `deadline_ms`, whether the slot has confirmed `lsn`. */
static bool wait_for_confirmation(const struct database_client *database, uint64_t lsn, uint64_t deadline_ms,
                                  bool *is_confirmed, struct error *error) {
    while (true) {
        struct slot_status slot;
        if (!slot_query_status(database->connection, database->slot_name, &slot, error)) return false;
        *is_confirmed = slot.confirmed_lsn >= lsn;
        if (*is_confirmed || clock_get_monotonic_ms() > deadline_ms) return true;
        cancel_token_sleep(nullptr, SLOT_POLL_INTERVAL_MS);
    }
}

static bool handle_unusable_slot(struct verifier *verifier, enum slot_state state, struct error *error) {
    const char *slot_name = verifier->database.slot_name;
    char staging_slot_name[NAME_SIZE];
    slot_get_staging_name(slot_name, staging_slot_name);
    struct slot_status staging_slot;
    if (!slot_query_status(verifier->database.connection, staging_slot_name, &staging_slot, error)) return false;
    if (state == SLOT_ABSENT && staging_slot.state == SLOT_HEALTHY)
        verifier->pending_check_failure_reason = "the first backfill has not finished";
    else
        verifier->unusable_slot_note =
            arena_printf(&verifier->arena, "slot \"%s\" %s, so no event counts as pending", slot_name,
                         state == SLOT_ABSENT ? "does not exist" : "is invalidated");
    return true;
}

static bool flag_unconfirmed_events(struct verifier *verifier, struct undelivered_visitor visitor,
                                    struct error *error) {
    const struct database_client *database = &verifier->database;
    uint64_t deadline_ms = clock_get_monotonic_ms() + SLOT_WAIT_TIMEOUT_MS;
    struct slot_status slot;
    if (!slot_query_status(database->connection, database->slot_name, &slot, error)) return false;
    if (slot.state != SLOT_HEALTHY) return handle_unusable_slot(verifier, slot.state, error);

    uint64_t end_lsn;
    bool is_slot_in_use;
    if (!server_query_last_commit_lsn(database->connection, &end_lsn, error)) return false;
    if (!server_query_slot_in_use(database->connection, database->slot_name, &is_slot_in_use, error)) return false;
    verifier->pending_reason =
        arena_printf(&verifier->arena, "not yet confirmed on slot \"%s\", %s", database->slot_name,
                     is_slot_in_use ? "which is being read" : "which nothing is reading");
    if (slot.confirmed_lsn >= end_lsn) return true;
    struct error decode_error;
    bool is_decoded = wait_for_flush(database->connection, end_lsn, deadline_ms, &decode_error);
    if (is_decoded) is_decoded = undelivered_events_visit_unconfirmed(database, end_lsn, visitor, &decode_error);
    if (is_decoded) return true;

    /* The slot cannot be decoded, but nothing is pending if a running relay confirms `end_lsn` in time. */
    bool is_confirmed;
    if (!wait_for_confirmation(database, end_lsn, is_slot_in_use ? deadline_ms : 0, &is_confirmed, error)) return false;
    if (is_confirmed) return true;
    verifier->is_slot_unreadable = true;
    verifier->pending_check_failure_reason =
        arena_printf(&verifier->arena, "slot \"%s\" is behind, and its unconfirmed events cannot be listed: %s",
                     database->slot_name, decode_error.message);
    return true;
}

static bool run_pass(struct pending_pass *pass, struct error *error) {
    struct verifier *verifier = pass->verifier;
    struct undelivered_visitor visitor = {.self = pass, .visit_event = flag_event};
    if (verifier->config->source.kind == SOURCE_POLL) {
        verifier->pending_reason = "not yet marked as published";
        if (!undelivered_events_visit_unmarked(&verifier->database, visitor, error)) return false;
    } else if (!flag_unconfirmed_events(verifier, visitor, error)) {
        return false;
    }

    pass->flag = EXPECTED_DEAD_LETTERED;
    const char *only_event_id = nullptr;
    if (verifier->target_id && pass->unresolved_count == 1)
        only_event_id = get_entry_id(&verifier->expected, pass->unresolved_indexes[0]);
    return undelivered_events_visit_dead_letters(&verifier->database, only_event_id, visitor, error);
}

bool verifier_flag_undelivered_events(struct verifier *verifier, struct error *error) {
    struct expected_records *expected = &verifier->expected;
    struct pending_pass pass = {
        .verifier = verifier,
        .unresolved_indexes = memory_allocate(expected->count, sizeof *pass.unresolved_indexes),
        .flag = EXPECTED_PENDING,
    };
    for (uint32_t i = 0; i < expected->count; i++)
        if (expected_record_is_unresolved(&expected->entries[i])) pass.unresolved_indexes[pass.unresolved_count++] = i;
    qsort_r(pass.unresolved_indexes, pass.unresolved_count, sizeof *pass.unresolved_indexes, compare_entry_ids,
            expected);
    bool ok = run_pass(&pass, error);
    free(pass.unresolved_indexes);
    return ok;
}
