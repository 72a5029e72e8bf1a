#include "walrelay/command/dead_letters.h"

#include <inttypes.h>

#include "walrelay/base/log.h"
#include "walrelay/dead_letter/admin.h"
#include "walrelay/source/database_client.h"

/* How long `park` waits for a relay to process its request. */
constexpr uint64_t PARK_TIMEOUT_MS = 3'000;
constexpr uint64_t PARK_POLL_INTERVAL_MS = 100;

static bool wait_for_park_request(const struct dead_letter_table *table, const char *event_id, bool *is_open,
                                  struct error *error) {
    *is_open = true;
    for (uint64_t waited_ms = 0; *is_open && waited_ms < PARK_TIMEOUT_MS; waited_ms += PARK_POLL_INTERVAL_MS) {
        cancel_token_sleep(nullptr, PARK_POLL_INTERVAL_MS);
        if (!dead_letter_admin_query_request_open(table, event_id, is_open, error)) return false;
    }
    return true;
}

static bool park_event(const struct dead_letter_table *table, const char *event_id, struct error *error) {
    const char *table_name = buffer_get_string(&table->sql_name);
    if (!dead_letter_admin_request_park(table, event_id, error)) return false;
    if (!dead_letter_table_check_relay_access(table, error)) return false;
    bool is_open;
    if (!wait_for_park_request(table, event_id, &is_open, error)) return false;
    if (!is_open) {
        log_message(LOG_LEVEL_INFO, "parked event %s in %s", event_id, table_name);
        return true;
    }
    bool is_withdrawn = false;
    if (!dead_letter_admin_withdraw_redundant_request(table, event_id, &is_withdrawn, error)) return false;
    if (is_withdrawn)
        log_message(LOG_LEVEL_INFO, "event %s is already parked in %s", event_id, table_name);
    else
        log_message(LOG_LEVEL_WARNING,
                    "no relay of slot \"%s\" is blocked on event %s now; it will be parked when a relay blocks on it. "
                    "`walrelay dead-letters discard` withdraws the request.",
                    table->slot, event_id);
    return true;
}

static bool retry_events(const struct dead_letter_table *table, const char *event_id, struct error *error) {
    uint64_t flagged_count;
    if (!dead_letter_admin_request_retry(table, event_id, &flagged_count, error)) return false;
    log_message(LOG_LEVEL_INFO,
                "flagged %" PRIu64 " dead letter%s for redelivery, together with the later events of the same key",
                flagged_count, flagged_count == 1 ? "" : "s");
    return true;
}

static bool discard_event(const struct dead_letter_table *table, const char *event_id, struct error *error) {
    if (!dead_letter_admin_discard(table, event_id, error)) return false;
    log_message(LOG_LEVEL_INFO, "discarded %s; the relay will send the later events of its key", event_id);
    return true;
}

static bool dispatch_action(const struct dead_letter_table *table, enum dead_letters_action action,
                            const char *event_id, struct buffer *output, struct error *error) {
    switch (action) {
    case DEAD_LETTERS_LIST:
        return dead_letter_admin_list(table, output, error);
    case DEAD_LETTERS_SHOW:
        return dead_letter_admin_show(table, event_id, output, error);
    case DEAD_LETTERS_RETRY:
        return retry_events(table, event_id, error);
    case DEAD_LETTERS_DISCARD:
        return discard_event(table, event_id, error);
    case DEAD_LETTERS_PARK:
        return park_event(table, event_id, error);
    }
    unreachable();
}

static bool find_table(struct dead_letter_table *table, const char *configured_name, enum dead_letters_action action,
                       struct error *error) {
    if (action == DEAD_LETTERS_PARK) return dead_letter_table_find_or_create(table, configured_name, error);
    if (!dead_letter_table_find(table, configured_name, error)) return false;
    if (configured_name || dead_letter_table_exists(table)) return true;
    /* The search by slot skips a table that this role may not read. Looking up the default name turns that case into a
     * permission error instead of an empty list. */
    return dead_letter_table_find(table, DEFAULT_DEAD_LETTER_TABLE, error);
}

bool dead_letters_run_action(const struct pipeline_config *config, enum dead_letters_action action,
                             const char *event_id, struct buffer *output, struct error *error) {
    struct database_client database;
    bool ok = database_client_connect(&database, &config->source, nullptr, config->source.give_up_after_ms, error);
    struct dead_letter_table table = {
        .connection = database.connection, .slot = database.slot_name, .publication = config->capture.publication};
    if (ok) ok = find_table(&table, config->dead_letter.table, action, error);
    if (ok) ok = dispatch_action(&table, action, event_id, output, error);
    dead_letter_table_free(&table);
    database_client_close(&database);
    return ok;
}
