#include "simulation.h"

/* Returns true in the one step in which `statement` takes effect. */
static bool try_execute(struct simulated_statement *statement) {
    if (statement->is_executed || !simulated_source_is_connected(statement->source)) return false;
    statement->is_executed = should_progress(statement->source->simulation);
    return statement->is_executed;
}

/* A failure does not say whether `statement` took effect. */
static enum poll_result poll_statement(struct simulated_statement *statement, struct error *error) {
    struct simulation *simulation = statement->source->simulation;
    if (!should_progress(simulation)) return POLL_PENDING;
    bool is_executed = statement->is_executed;
    statement->is_executed = false;
    if (should_inject_failure(simulation) || (!is_executed && !simulated_source_is_connected(statement->source)))
        return fail_operation(error, ERROR_TRANSIENT, "the statement failed");
    return is_executed ? POLL_DONE : POLL_PENDING;
}

static struct simulation *get_simulation(const struct simulated_store *store) {
    return store->statement.source->simulation;
}

static size_t count_reasons(const struct dead_letter_table *table) {
    size_t reason_count = 0;
    for (size_t i = 0; i < table->row_count; i++) reason_count += table->rows[i].has_reason;
    return reason_count;
}

static enum poll_result store_events(void *self, const struct event *const *events, size_t count, struct error *error) {
    struct simulated_store *store = self;
    if (try_execute(&store->statement)) {
        store->added_reason_count = 0;
        for (size_t i = 0; i < count; i++)
            store->added_reason_count += dead_letter_table_insert_event(get_simulation(store), events[i]);
    }
    enum poll_result result = poll_statement(&store->statement, error);
    if (result == POLL_DONE) store->expected_reason_count += store->added_reason_count;
    return result;
}

static struct dead_letter_requests find_requests(const struct simulated_store *store,
                                                 const struct event *blocked_event) {
    const struct simulation *simulation = get_simulation(store);
    const struct dead_letter_table *table = &simulation->dead_letters;
    size_t blocked_id = blocked_event ? outbox_parse_id(blocked_event->id) : MAX_ROWS;
    struct dead_letter_requests requests = {
        .has_changes = count_reasons(table) != store->expected_reason_count,
        .is_parking_requested = blocked_event && simulation->outbox.rows[blocked_id].is_parking_requested,
    };
    for (size_t i = 0; i < table->row_count; i++) {
        const struct dead_letter_row *row = &table->rows[i];
        if (row->is_retry_requested) requests.has_changes = true;
        /* An event that was dead-lettered on request, and is read again after a crash, needs no second request. */
        if (row->event_id == blocked_id && row->position.commit_lsn != 0) requests.is_parking_requested = true;
    }
    return requests;
}

static enum poll_result poll_requests(void *self, const struct event *blocked_event,
                                      struct dead_letter_requests *requests, struct error *error) {
    struct simulated_store *store = self;
    if (try_execute(&store->statement)) store->requests = find_requests(store, blocked_event);
    enum poll_result result = poll_statement(&store->statement, error);
    if (result == POLL_DONE) *requests = store->requests;
    return result;
}

static enum poll_result fetch_due(void *self, struct error *error) {
    struct simulated_store *store = self;
    const struct simulation *simulation = get_simulation(store);
    if (try_execute(&store->statement)) {
        store->expected_reason_count = count_reasons(&simulation->dead_letters);
        store->selected_count =
            dead_letter_table_select_due(simulation, store->selected, simulation->parameters.dead_letter_fetch_limit);
        store->next_selected = 0;
    }
    return poll_statement(&store->statement, error);
}

static bool read_due(void *self, struct dead_letter *dead_letter) {
    struct simulated_store *store = self;
    if (store->next_selected == store->selected_count) return false;
    const struct simulation *simulation = get_simulation(store);
    const struct dead_letter_row *row = &store->selected[store->next_selected++];
    outbox_get_values(&simulation->outbox, row->event_id, READ_FROM_DEAD_LETTER, store->values);
    *dead_letter = (struct dead_letter){
        .number = row->number,
        .change = change_from_dead_letter(simulation->relation, store->values, row->position),
        .has_reason = row->has_reason,
    };
    return true;
}

static enum poll_result store_results(void *self, const struct redelivery_result *results, size_t count,
                                      struct error *error) {
    struct simulated_store *store = self;
    if (try_execute(&store->statement))
        for (size_t i = 0; i < count; i++) dead_letter_table_apply_result(get_simulation(store), &results[i]);
    return poll_statement(&store->statement, error);
}

static enum poll_result fetch_keys(void *self, struct error *error) {
    struct simulated_store *store = self;
    if (try_execute(&store->statement)) {
        store->selected_count = dead_letter_table_select_oldest_by_key(get_simulation(store), store->selected);
        store->next_selected = 0;
    }
    return poll_statement(&store->statement, error);
}

static bool read_key(void *self, struct slice *key, struct position *oldest_position) {
    struct dead_letter dead_letter;
    if (!read_due(self, &dead_letter)) return false;
    *key = dead_letter.change.after.values[KEY_COLUMN];
    *oldest_position = dead_letter.change.position;
    return true;
}

static void reset_store(void *self) {
    struct simulated_store *store = self;
    store->statement.is_executed = false;
    store->expected_reason_count = 0;
}

struct dead_letter_store simulated_store_init(struct simulated_store *store, const struct simulated_source *source) {
    static const struct dead_letter_store_ops ops = {
        .store_events = store_events,
        .poll_requests = poll_requests,
        .fetch_due = fetch_due,
        .read_due = read_due,
        .store_results = store_results,
        .fetch_keys = fetch_keys,
        .read_key = read_key,
        .reset_store = reset_store,
    };
    store->statement.source = source;
    reset_store(store);
    return (struct dead_letter_store){.self = store, .ops = &ops};
}

static void apply_mark(struct simulation *simulation, const struct mark *mark) {
    size_t id = outbox_parse_id(mark->event->id);
    if (mark->kind == MARK_FAILED) return;
    if (mark->kind == MARK_ALREADY_COMMITTED) {
        simulation_record_coverage(simulation, COVERAGE_ALREADY_COMMITTED_MARK, id);
        if (dead_letter_table_has_event(&simulation->dead_letters, id)) return;
    }
    checker_record_mark(simulation, id);
}

static enum poll_result write_marks(void *self, const struct mark *marks, size_t count, size_t *written_count,
                                    struct error *error) {
    struct simulated_marker *marker = self;
    struct simulation *simulation = marker->statement.source->simulation;
    if (try_execute(&marker->statement)) {
        /* The rows of the remaining marks are not visible yet. */
        marker->written_count = draw_one_in(simulation, 2) ? count : 1 + draw_below(simulation, count);
        for (size_t i = 0; i < marker->written_count; i++) apply_mark(simulation, &marks[i]);
    }
    *written_count = marker->written_count;
    return poll_statement(&marker->statement, error);
}

static void reset_marker(void *self) {
    struct simulated_marker *marker = self;
    marker->statement.is_executed = false;
}

struct row_marker simulated_marker_init(struct simulated_marker *marker, const struct simulated_source *source) {
    static const struct row_marker_ops ops = {.write_marks = write_marks, .reset_marker = reset_marker};
    *marker = (struct simulated_marker){.statement = {.source = source}};
    return (struct row_marker){.self = marker, .ops = &ops};
}
