#include "walrelay/outbox/row_marker.h"

#include <stdlib.h>

#include "walrelay/outbox/mark_sql.h"

constexpr uint64_t VISIBILITY_TIMEOUT_MS = 1'000;
constexpr uint64_t VISIBILITY_CHECK_INTERVAL_MS = 10;

struct table_marker {
    const struct mark_config *config;
    const struct record_config *record_config;
    struct auxiliary_connection *auxiliary;
    const struct leader_state *leader;
    struct task *task;
    /* While `task` is pending, these belong to the worker, which reduces `mark_count` to the number it writes. */
    const struct mark *marks;
    size_t mark_count;
};

/* The stream has a commit as soon as it is in the WAL. An update that ran before other sessions can see that commit
 * would find no row, exactly as if the row had been deleted. So only the leading visible marks are written. */
static bool wait_for_visible_marks(struct table_marker *marker, struct connection *connection, struct error *error) {
    const struct cancel_token *cancel_token = auxiliary_connection_get_cancel_token(marker->auxiliary);
    for (uint64_t waited_ms = 0; waited_ms < VISIBILITY_TIMEOUT_MS; waited_ms += VISIBILITY_CHECK_INTERVAL_MS) {
        size_t visible_count;
        if (!marks_count_visible(connection, marker->marks, marker->mark_count, &visible_count, error)) return false;
        if (visible_count > 0) {
            marker->mark_count = visible_count;
            return true;
        }
        if (!cancel_token_sleep(cancel_token, VISIBILITY_CHECK_INTERVAL_MS)) break;
    }
    error_set(error, ERROR_TRANSIENT, "a delivered row cannot be marked, because its commit is not visible yet");
    return error_set_hint(error, "The transaction may be waiting for a synchronous standby; see pg_stat_replication.");
}

/* Only these marks depend on the dead letters that have the event's id. */
static bool needs_dead_letters(const struct table_marker *marker) {
    for (size_t i = 0; i < marker->mark_count; i++)
        if (marker->marks[i].kind == MARK_ALREADY_COMMITTED || marker->marks[i].kind == MARK_REDELIVERED) return true;
    return false;
}

static bool write_visible_marks(struct table_marker *marker, struct dead_letter_table *dead_letters,
                                struct error *error) {
    if (!leader_lock_check_held(dead_letters->connection, marker->leader->backend_pid, error)) return false;
    if (!wait_for_visible_marks(marker, dead_letters->connection, error)) return false;
    if (needs_dead_letters(marker) && !dead_letter_table_find(dead_letters, nullptr, error)) return false;
    struct mark_context context = {
        .dead_letters = dead_letters,
        .config = marker->config,
        .record_config = marker->record_config,
        .catalog = marker->leader->catalog,
    };
    return marks_write(&context, marker->marks, marker->mark_count, error);
}

static bool run_write_marks(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                            struct error *error) {
    struct table_marker *marker = context;
    struct connection *connection = auxiliary_connection_acquire(marker->auxiliary, error);
    if (!connection) return error_set_default_cause(error, CAUSE_POSTGRES);
    struct dead_letter_table dead_letters = {
        .connection = connection,
        .slot = marker->leader->slot,
        .publication = marker->leader->catalog->config->publication,
    };
    bool ok = write_visible_marks(marker, &dead_letters, error);
    dead_letter_table_free(&dead_letters);
    if (!ok) return error_set_default_cause(error, CAUSE_OUTBOX);
    return true;
}

static enum poll_result write_marks(void *self, const struct mark *marks, size_t count, size_t *written_count,
                                    struct error *error) {
    struct table_marker *marker = self;
    if (!marker->task) {
        marker->marks = marks;
        marker->mark_count = count;
    }
    enum poll_result result = worker_poll_operation(auxiliary_connection_get_worker(marker->auxiliary), &marker->task,
                                                    run_write_marks, marker, error);
    if (result == POLL_DONE) *written_count = marker->mark_count;
    return result;
}

static void reset_marker(void *self) {
    struct table_marker *marker = self;
    task_release(marker->task);
    marker->task = nullptr;
}

struct row_marker row_marker_create(const struct mark_config *config, const struct record_config *record_config,
                                    struct auxiliary_connection *auxiliary, const struct leader_state *leader) {
    static const struct row_marker_ops OPS = {.write_marks = write_marks, .reset_marker = reset_marker};
    struct table_marker *marker = memory_allocate(1, sizeof *marker);
    *marker = (struct table_marker){
        .config = config, .record_config = record_config, .auxiliary = auxiliary, .leader = leader};
    return (struct row_marker){.self = marker, .ops = &OPS};
}

void row_marker_destroy(struct row_marker marker) {
    if (!marker.self) return;
    reset_marker(marker.self);
    free(marker.self);
}
