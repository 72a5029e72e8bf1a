#include "walrelay/dead_letter/store.h"

#include <stdlib.h>

#include "queries.h"
#include "walrelay/base/log.h"

struct table_store;

/* Runs on the worker, with `store->table` looked up and connected. */
typedef bool store_operation(struct table_store *store, struct error *error);

/* The state that is discarded when a term ends. While `task` is pending, the other fields belong to the worker. */
struct term_state {
    struct task *task;
    store_operation *operation;
    struct dead_letter_table table;
    struct dead_letter_cursor cursor;

    /* The argument of store_events or store_results, borrowed from the caller. */
    const struct event *const *events;
    const struct redelivery_result *results;
    size_t batch_size;

    /* The blocked event of the last poll_requests; a zero position if there was none. */
    struct buffer blocked_id;
    bool has_blocked_id;
    struct position blocked_position;

    struct dead_letter_summary summary;
    uint64_t expected_reason_count; /* fewer in the table means that an operator has discarded a dead letter */
};

struct table_store {
    const struct dead_letter_config *config;
    const struct capture_config *capture_config;
    struct auxiliary_connection *auxiliary;
    const struct leader_state *leader;
    struct term_state term;
};

/* A configured table is created at once. The default table is created only when the first event is stored. */
static bool find_table(struct table_store *store, struct error *error) {
    struct dead_letter_table *table = &store->term.table;
    if (dead_letter_table_exists(table)) return true;
    if (store->config->table) return dead_letter_table_find_or_create(table, store->config->table, error);
    return dead_letter_table_find(table, nullptr, error);
}

static bool run_operation(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                          struct error *error) {
    struct table_store *store = context;
    if (store->leader->has_nothing_to_send) return true;
    struct dead_letter_table *table = &store->term.table;
    table->slot = store->leader->slot;
    table->publication = store->capture_config->publication;
    table->connection = auxiliary_connection_acquire(store->auxiliary, error);
    if (!table->connection) return false;
    if (find_table(store, error) && store->term.operation(store, error)) return true;
    /* The table may have been dropped or renamed, so the next operation looks it up again. */
    dead_letter_table_free(table);
    return false;
}

static bool is_idle(const struct table_store *store) {
    return store->term.task == nullptr;
}

/* Submits `operation` unless it is pending already, and polls it. */
static enum poll_result poll_operation(struct table_store *store, store_operation *operation, struct error *error) {
    if (is_idle(store)) {
        store->term.operation = operation;
        dead_letter_cursor_free(&store->term.cursor);
    }
    return worker_poll_operation(auxiliary_connection_get_worker(store->auxiliary), &store->term.task, run_operation,
                                 store, error);
}

/* A leader that was suspended must not write dead letters after its successor has taken over. */
static bool check_leadership(const struct table_store *store, struct error *error) {
    return leader_lock_check_held(store->term.table.connection, store->leader->backend_pid, error);
}

/* Logs one line for the whole batch, since a faulty producer can cause thousands of dead letters a second. */
static void log_stored_events(const struct term_state *term, uint64_t new_reason_count) {
    for (size_t i = 0; i < term->batch_size; i++) {
        const struct event *event = term->events[i];
        if (!event->error) continue;
        log_message(LOG_LEVEL_WARNING, "parked: %s%s. %s in %s; see `walrelay dead-letters list`.",
                    event->error->message, new_reason_count > 1 ? " (and others)" : "",
                    event->order_key.ptr ? "Later events of its key wait behind it" : "The event is stored",
                    buffer_get_string(&term->table.sql_name));
        return;
    }
}

static bool run_store_events(struct table_store *store, struct error *error) {
    struct term_state *term = &store->term;
    if (!check_leadership(store, error)) return false;
    if (!dead_letter_table_exists(&term->table) && !dead_letter_table_find_or_create(&term->table, nullptr, error))
        return false;
    uint64_t new_reason_count;
    if (!dead_letters_insert(&term->table, term->events, term->batch_size, &new_reason_count, error)) return false;
    term->expected_reason_count += new_reason_count;
    if (new_reason_count > 0) log_stored_events(term, new_reason_count);
    return true;
}

static enum poll_result store_events(void *self, const struct event *const *events, size_t count, struct error *error) {
    struct table_store *store = self;
    if (is_idle(store)) {
        store->term.events = events;
        store->term.batch_size = count;
    }
    return poll_operation(store, run_store_events, error);
}

static bool run_query_summary(struct table_store *store, struct error *error) {
    struct term_state *term = &store->term;
    term->summary = (struct dead_letter_summary){};
    if (!dead_letter_table_exists(&term->table)) return true;
    struct slice blocked_id = term->has_blocked_id ? buffer_get_slice(&term->blocked_id) : (struct slice){};
    return dead_letters_query_summary(&term->table, blocked_id, term->blocked_position, &term->summary, error);
}

static enum poll_result poll_requests(void *self, const struct event *blocked_event,
                                      struct dead_letter_requests *requests, struct error *error) {
    struct table_store *store = self;
    struct term_state *term = &store->term;
    if (is_idle(store)) {
        buffer_reset(&term->blocked_id);
        if (blocked_event) buffer_append(&term->blocked_id, blocked_event->id);
        term->has_blocked_id = blocked_event && blocked_event->id.ptr;
        term->blocked_position = blocked_event ? blocked_event->change.position : (struct position){};
    }
    enum poll_result result = poll_operation(store, run_query_summary, error);
    if (result != POLL_DONE) return result;
    *requests = (struct dead_letter_requests){
        .has_changes = term->summary.has_due_retry || term->summary.reason_count != term->expected_reason_count,
        .is_parking_requested = term->summary.is_parking_requested,
    };
    return POLL_DONE;
}

/* The count is read before the fetch, so that a later poll detects whatever is discarded after the fetch. */
static bool run_fetch_due(struct table_store *store, struct error *error) {
    struct term_state *term = &store->term;
    if (!run_query_summary(store, error)) return false;
    term->expected_reason_count = term->summary.reason_count;
    if (!dead_letter_table_exists(&term->table)) return true;
    return dead_letters_fetch_due(&term->table, &term->cursor, error);
}

static enum poll_result fetch_due(void *self, struct error *error) {
    return poll_operation(self, run_fetch_due, error);
}

static bool read_due(void *self, struct dead_letter *dead_letter) {
    struct table_store *store = self;
    return dead_letter_cursor_next_due(&store->term.cursor, dead_letter);
}

static void log_results(const struct term_state *term) {
    size_t delivered_count = 0;
    const struct error *first_error = nullptr;
    for (size_t i = 0; i < term->batch_size; i++) {
        if (term->results[i].is_delivered)
            delivered_count++;
        else if (!first_error)
            first_error = term->results[i].error;
    }
    if (delivered_count > 0) log_message(LOG_LEVEL_INFO, "dead letters: %zu delivered", delivered_count);
    if (first_error) log_message(LOG_LEVEL_WARNING, "parked again: %s", first_error->message);
}

static bool run_store_results(struct table_store *store, struct error *error) {
    struct term_state *term = &store->term;
    if (!check_leadership(store, error)) return false;
    if (dead_letter_table_exists(&term->table) &&
        !dead_letters_apply_results(&term->table, term->results, term->batch_size, error))
        return false;
    log_results(term);
    return true;
}

static enum poll_result store_results(void *self, const struct redelivery_result *results, size_t count,
                                      struct error *error) {
    struct table_store *store = self;
    if (is_idle(store)) {
        store->term.results = results;
        store->term.batch_size = count;
    }
    return poll_operation(store, run_store_results, error);
}

static bool run_fetch_keys(struct table_store *store, struct error *error) {
    if (!dead_letter_table_exists(&store->term.table)) return true;
    return dead_letters_fetch_keys(&store->term.table, &store->term.cursor, error);
}

static enum poll_result fetch_keys(void *self, struct error *error) {
    return poll_operation(self, run_fetch_keys, error);
}

static bool read_key(void *self, struct slice *key, struct position *oldest_position) {
    struct table_store *store = self;
    if (dead_letter_cursor_next_key(&store->term.cursor, key, oldest_position)) return true;
    dead_letter_cursor_free(&store->term.cursor);
    return false;
}

static void reset_store(void *self) {
    struct table_store *store = self;
    struct term_state *term = &store->term;
    task_release(term->task);
    dead_letter_cursor_free(&term->cursor);
    dead_letter_table_free(&term->table);
    buffer_free(&term->blocked_id);
    *term = (struct term_state){};
}

static void destroy_store(void *self) {
    reset_store(self);
    free(self);
}

struct dead_letter_store dead_letter_store_create(const struct dead_letter_config *config,
                                                  const struct capture_config *capture_config,
                                                  struct auxiliary_connection *auxiliary,
                                                  const struct leader_state *leader) {
    static const struct dead_letter_store_ops OPS = {
        .store_events = store_events,
        .poll_requests = poll_requests,
        .fetch_due = fetch_due,
        .read_due = read_due,
        .store_results = store_results,
        .fetch_keys = fetch_keys,
        .read_key = read_key,
        .reset_store = reset_store,
        .destroy = destroy_store,
    };
    struct table_store *store = memory_allocate(1, sizeof *store);
    *store = (struct table_store){
        .config = config,
        .capture_config = capture_config,
        .auxiliary = auxiliary,
        .leader = leader,
    };
    return (struct dead_letter_store){.self = store, .ops = &OPS};
}
