#include "walrelay/command/replay/replay_source.h"

#include <stdlib.h>

#include "walrelay/pipeline/pipeline.h"
#include "walrelay/snapshot/snapshot_source.h"

/* Under a rate limit, at most max_rows_per_second / IN_FLIGHT_RATE_DIVISOR rows are in flight. */
constexpr uint64_t IN_FLIGHT_RATE_DIVISOR = 4;

struct replay_source {
    uv_loop_t *loop;
    struct worker *worker;
    struct connection *connection;
    struct snapshot_source *snapshot;
    bool is_released;
    uint64_t max_rows_per_second;
    uint64_t read_row_count;
    uint64_t completed_row_count;
    double next_row_time_ms; /* on the loop's clock; when the rate limit allows the next row */
};

static enum poll_result acquire_leadership(void *self, struct source_identity *, struct error *error) {
    const struct replay_source *source = self;
    if (!source->is_released) return POLL_DONE;
    error_set(error, ERROR_ACTION_REQUIRED, "the replay was interrupted, and is not restarted automatically");
    return POLL_FAILED;
}

static enum poll_result start_reading(void *, const struct checkpoint *, struct start_positions *start,
                                      struct error *) {
    *start = (struct start_positions){};
    return POLL_DONE;
}

/* A token bucket with a capacity of one tick, and a bound on the rows in flight, so that no burst follows a pause or a
 * Kafka outage. */
static bool is_next_row_allowed(struct replay_source *source) {
    double now_ms = (double)uv_now(source->loop);
    double earliest_ms = now_ms - (double)PIPELINE_TICK_MS;
    if (source->read_row_count == 0) source->next_row_time_ms = now_ms;
    if (source->next_row_time_ms < earliest_ms) source->next_row_time_ms = earliest_ms;
    uint64_t in_flight_count = source->read_row_count - source->completed_row_count;
    return source->next_row_time_ms <= now_ms &&
           in_flight_count <= source->max_rows_per_second / IN_FLIGHT_RATE_DIVISOR;
}

static enum item_kind read_item(void *self, struct change *change, struct error *error) {
    struct replay_source *source = self;
    bool is_rate_limited = source->max_rows_per_second > 0;
    if (is_rate_limited && !is_next_row_allowed(source)) return ITEM_NONE;
    enum item_kind item = snapshot_source_read_item(source->snapshot, change, error);
    if (item == ITEM_CHANGE) {
        source->read_row_count++;
        if (is_rate_limited) source->next_row_time_ms += 1'000.0 / (double)source->max_rows_per_second;
    } else if (item == ITEM_FAILED) {
        /* The reader's connection is not reopened, so a retry cannot continue. */
        error->kind = ERROR_ACTION_REQUIRED;
        error_set_hint(error, "Run the command again when PostgreSQL is available. Narrow the selection to avoid "
                              "sending duplicates.");
    }
    return item;
}

static enum poll_result confirm_position(void *self, struct delivery_progress progress, struct error *) {
    struct replay_source *source = self;
    source->completed_row_count = progress.completed.row_sequence;
    snapshot_source_record_completed(source->snapshot, progress.completed);
    return POLL_DONE;
}

static enum poll_result flush_position(void *, struct position, struct error *) {
    return POLL_DONE;
}

static enum poll_result reread_row(void *, const struct change *, struct slice, struct change *) {
    return POLL_FAILED;
}

static bool release_leadership(void *self) {
    struct replay_source *source = self;
    source->is_released = true;
    snapshot_source_cancel(source->snapshot);
    return worker_is_idle(source->worker);
}

static void destroy_source(void *self) {
    struct replay_source *source = self;
    assert(worker_is_idle(source->worker));
    snapshot_source_cancel(source->snapshot);
    snapshot_source_destroy(source->snapshot);
    connection_set_cancel_token(source->connection, nullptr);
    worker_close(source->worker, nullptr, nullptr);
    free(source);
}

struct source replay_source_create(struct worker_group *workers, struct connection *connection,
                                   struct snapshot_reader *reader, uint64_t max_rows_per_second) {
    static const struct source_ops ops = {
        .acquire_leadership = acquire_leadership,
        .start_reading = start_reading,
        .read_item = read_item,
        .confirm_position = confirm_position,
        .reread_row = reread_row,
        .flush_position = flush_position,
        .release_leadership = release_leadership,
        .destroy = destroy_source,
    };
    struct worker *worker = worker_create(workers);
    connection_set_cancel_token(connection, worker_get_cancel_token(worker));
    struct replay_source *source = memory_allocate(1, sizeof *source);
    *source = (struct replay_source){
        .loop = worker_group_get_loop(workers),
        .worker = worker,
        .connection = connection,
        .snapshot = snapshot_source_create(worker, reader, ORIGIN_SNAPSHOT, 0),
        .max_rows_per_second = max_rows_per_second,
    };
    return (struct source){.self = source, .ops = &ops};
}
