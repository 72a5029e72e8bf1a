#include "walrelay/source/stream_transport.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/postgres/connect.h"
#include "walrelay/postgres/replication.h"
#include "walrelay/postgres/slot.h"

/* Shorter than the kernel's delayed-ACK timeout. */
constexpr uint64_t MAX_PAUSE_MS = 35;
/* Pauses are shortened to keep a burst near this size, which is well within the socket buffers. */
constexpr size_t TARGET_BURST_BYTES = 2 << 20;
/* After this many bytes, the transport yields to the loop's other work. */
constexpr size_t MAX_BYTES_PER_ITERATION = 2 << 20;
constexpr size_t COPY_DATA_HEADER_BYTES = 5;
/* libpq's input buffer starts at 16 kB. It is grown only while `unread_bytes` exceeds the threshold. */
constexpr unsigned MAX_BUFFER_DOUBLINGS = 5;
constexpr size_t BUFFER_GROWTH_THRESHOLD_BYTES = 512 << 10;

struct stream_transport {
    uv_loop_t *loop;
    struct worker *worker;
    stream_start_function *start_stream;
    void *context;
    unsigned reference_count; /* the owner's, and one for each handle that is not yet closed */

    /* While `task` is pending, the worker owns the three fields below it. */
    struct task *task; /* starts or stops the stream */
    struct connection *connection;
    uint64_t task_lsn;
    const char *slot_name;

    bool is_watching; /* the two handles are initialised and not closing */
    uv_poll_t socket_watcher;
    uv_timer_t pause_timer;
    int watched_events;
    bool can_pause;
    bool is_readable; /* reading the socket may yield data now */
    bool is_disconnected;
    unsigned buffer_doubling_count;
    size_t unread_bytes;    /* an estimate of the bytes in the socket's receive buffer */
    size_t iteration_bytes; /* read since the transport last yielded to the loop */
    size_t burst_bytes;     /* read since the socket was last empty */
    uint64_t pause_ms;
    uint64_t last_receive_ms;
};

struct stream_transport *stream_transport_create(uv_loop_t *loop, struct worker *worker,
                                                 stream_start_function *start_stream, void *context) {
    struct stream_transport *transport = memory_allocate(1, sizeof *transport);
    *transport = (struct stream_transport){
        .loop = loop,
        .worker = worker,
        .start_stream = start_stream,
        .context = context,
        .reference_count = 1,
        .pause_ms = 1,
    };
    return transport;
}

static void release_reference(struct stream_transport *transport) {
    if (--transport->reference_count == 0) free(transport);
}

static void on_handle_closed(uv_handle_t *handle) {
    release_reference(handle->data);
}

static void stop_watching(struct stream_transport *transport) {
    if (!transport->is_watching) return;
    transport->is_watching = false;
    uv_close((uv_handle_t *)&transport->socket_watcher, on_handle_closed);
    uv_close((uv_handle_t *)&transport->pause_timer, on_handle_closed);
}

void stream_transport_cancel(struct stream_transport *transport) {
    if (!transport) return;
    stop_watching(transport);
    task_release(transport->task);
    transport->task = nullptr;
}

void stream_transport_destroy(struct stream_transport *transport) {
    if (!transport) return;
    assert(!transport->is_watching && !transport->task);
    connection_close(transport->connection);
    release_reference(transport);
}

static void on_socket_event(uv_poll_t *handle, int status, int events);

static void watch_socket(struct stream_transport *transport, int events) {
    if (events != transport->watched_events && !transport->is_disconnected)
        uv_poll_start(&transport->socket_watcher, events, on_socket_event);
    transport->watched_events = events;
}

static void on_socket_event(uv_poll_t *handle, int status, int events) {
    struct stream_transport *transport = handle->data;
    if (status < 0 || (events & UV_DISCONNECT)) {
        transport->is_disconnected = true;
        uv_poll_stop(handle);
    }
    /* Nothing has read the socket since the last event, so UV_READABLE would be reported in every iteration. */
    if (transport->is_readable) watch_socket(transport, UV_DISCONNECT);
    transport->is_readable = true;
    transport->last_receive_ms = uv_now(handle->loop);
}

static void on_pause_elapsed(uv_timer_t *handle) {
    struct stream_transport *transport = handle->data;
    transport->is_readable = true;
}

static void start_watching(struct stream_transport *transport) {
    transport->is_watching = true;
    transport->reference_count += 2;
    /* A Unix-domain socket buffers so few messages that any pause would block the walsender. */
    transport->can_pause = connection_is_tcp(transport->connection);
    transport->is_readable = true;
    transport->last_receive_ms = uv_now(transport->loop);
    uv_timer_init(transport->loop, &transport->pause_timer);
    uv_poll_init(transport->loop, &transport->socket_watcher, connection_get_socket(transport->connection));
    transport->pause_timer.data = transport;
    transport->socket_watcher.data = transport;
    watch_socket(transport, UV_DISCONNECT | UV_READABLE);
}

static bool run_start(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct stream_transport *transport = context;
    return transport->start_stream(transport->context, transport->task_lsn, cancel_token, &transport->connection,
                                   error);
}

static enum poll_result open_transport(void *self, uint64_t start_lsn, struct error *error) {
    struct stream_transport *transport = self;
    if (!transport->task) transport->task_lsn = start_lsn;
    enum poll_result result = worker_poll_operation(transport->worker, &transport->task, run_start, transport, error);
    if (result == POLL_DONE) start_watching(transport);
    return result;
}

static void pause_reading(struct stream_transport *transport, uint64_t pause_ms) {
    transport->is_readable = false;
    transport->iteration_bytes = 0;
    watch_socket(transport, UV_DISCONNECT);
    uv_update_time(transport->loop);
    uv_timer_start(&transport->pause_timer, on_pause_elapsed, pause_ms, 0);
}

/* The pause after which the next burst would have the target size; at most twice the previous pause. */
static uint64_t compute_pause_ms(uint64_t previous_pause_ms, size_t burst_bytes) {
    uint64_t proportional_ms = (previous_pause_ms * TARGET_BURST_BYTES + burst_bytes / 2) / burst_bytes;
    return max_u64(1, min_u64(proportional_ms, min_u64(2 * previous_pause_ms, MAX_PAUSE_MS)));
}

static void wait_for_next_burst(struct stream_transport *transport, bool is_behind) {
    if (is_behind && transport->can_pause && transport->burst_bytes > 0) {
        transport->pause_ms = compute_pause_ms(transport->pause_ms, transport->burst_bytes);
        pause_reading(transport, transport->pause_ms);
    } else {
        transport->is_readable = false;
        transport->iteration_bytes = 0;
        watch_socket(transport, UV_DISCONNECT | UV_READABLE);
    }
    transport->burst_bytes = 0;
}

/* With TLS, each read yields one message, so querying the socket before every read would add 50% to the system calls.
 * The estimate is refreshed only when it reaches 0, or when a read has yielded no complete frame. */
static bool has_unread_bytes(struct stream_transport *transport, bool was_read_incomplete) {
    if (was_read_incomplete || transport->unread_bytes == 0)
        transport->unread_bytes = replication_get_unread_bytes(transport->connection);
    return transport->unread_bytes > 0;
}

/* libpq doubles its buffer when a read finds it full, and keeps that size. Later bursts then need few system calls. */
static bool read_socket(struct stream_transport *transport, struct error *error) {
    transport->last_receive_ms = uv_now(transport->loop);
    if (!replication_read_socket(transport->connection, error)) return false;
    while (transport->buffer_doubling_count < MAX_BUFFER_DOUBLINGS &&
           transport->unread_bytes > BUFFER_GROWTH_THRESHOLD_BYTES) {
        transport->buffer_doubling_count++;
        if (!replication_read_socket(transport->connection, error)) return false;
    }
    return true;
}

static enum poll_result read_frame(void *self, bool is_behind, struct slice *frame, struct error *error) {
    struct stream_transport *transport = self;
    for (bool has_read_socket = false;; has_read_socket = true) {
        enum poll_result result = replication_next_frame(transport->connection, frame, error);
        if (result == POLL_DONE) {
            transport->unread_bytes -= min_u64(transport->unread_bytes, COPY_DATA_HEADER_BYTES + frame->len);
            transport->iteration_bytes += frame->len;
            transport->burst_bytes += frame->len;
        }
        if (result != POLL_PENDING || !transport->is_readable) return result;
        if (transport->iteration_bytes >= MAX_BYTES_PER_ITERATION) {
            pause_reading(transport, 0);
            return POLL_PENDING;
        }
        if (!has_unread_bytes(transport, has_read_socket)) {
            wait_for_next_burst(transport, is_behind);
            return POLL_PENDING;
        }
        if (!read_socket(transport, error)) return POLL_FAILED;
    }
}

static bool send_status(void *self, struct wal_status status, struct error *error) {
    struct stream_transport *transport = self;
    return replication_send_status(transport->connection, status.received_lsn, status.flushed_lsn,
                                   status.should_request_reply, error);
}

static bool run_periodic_tasks(void *self, struct error *error) {
    struct stream_transport *transport = self;
    if (!transport->is_disconnected) return true;
    replication_get_disconnect_error(transport->connection, error);
    return false;
}

static struct wal_transport_stats get_stats(const void *self) {
    const struct stream_transport *transport = self;
    return (struct wal_transport_stats){.last_receive_ms = transport->last_receive_ms};
}

struct wal_transport stream_transport_get_interface(struct stream_transport *transport) {
    static const struct wal_transport_ops ops = {
        .open_transport = open_transport,
        .read_frame = read_frame,
        .send_status = send_status,
        .run_periodic_tasks = run_periodic_tasks,
        .get_stats = get_stats,
    };
    return (struct wal_transport){.self = transport, .ops = &ops};
}

static bool run_stop(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct stream_transport *transport = context;
    if (!replication_stop(transport->connection, error)) return false;
    /* The position is already confirmed. Advancing reads WAL again and waits for synchronized standbys, so it may time
     * out. */
    if (!slot_advance(transport->connection, transport->slot_name, transport->task_lsn, SLOT_ADVANCE_TIMEOUT_MS, error))
        log_error(LOG_LEVEL_WARNING, "", error);
    return true;
}

enum poll_result stream_transport_stop(struct stream_transport *transport, const char *slot_name, uint64_t lsn,
                                       struct error *error) {
    if (!transport->task) {
        assert(transport->is_watching);
        stop_watching(transport);
        transport->slot_name = slot_name;
        transport->task_lsn = lsn;
    }
    return worker_poll_operation(transport->worker, &transport->task, run_stop, transport, error);
}
