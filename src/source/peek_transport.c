#include "walrelay/source/peek_transport.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/source/peek_batches.h"
#include "walrelay/source/stream_transport.h"

constexpr uint64_t MIN_BACKLOG_BYTES = 32 << 20;
constexpr uint64_t MIN_ADVANCE_INTERVAL_MS = 500;
/* The interval after a slow advance of the slot, as a multiple of its duration. */
constexpr uint64_t ADVANCE_INTERVAL_FACTOR = 5;

/* The resource of the fetch worker, which destroys it. */
struct fetcher {
    struct peek_batches *batches;
    struct buffer frames;
};

struct peek_transport {
    struct worker_group *workers;
    struct leader_term *term;

    /* The next three fields are nullptr once no further batch will be fetched. */
    struct worker *fetch_worker;
    struct fetcher *fetcher;
    struct task *fetch_task;
    struct error end_reason; /* why no further batch is fetched; ERROR_NONE while `fetch_worker` exists */
    struct buffer frames;    /* in the format of peek_batch_read */
    size_t read_offset;      /* in `frames` */

    uint64_t confirmed_lsn; /* from the latest status */
    uint64_t next_advance_ms;
    uint64_t advance_start_ms;
    /* While `advance_task` is pending, the term's worker owns the two fields below it. */
    struct task *advance_task;
    uint64_t advance_lsn;
    struct error advance_error; /* a failed advance ends this transport but not the term: the stream can confirm */
};

/* Before these minor releases, advancing a slot could let vacuum remove catalog rows that decoding still needs. */
static bool can_advance_safely(int server_version) {
    static const int first_fixed_versions[] = {140018, 150013, 160009, 170005};
    for (size_t i = 0; i < COUNT_OF(first_fixed_versions); i++)
        if (server_version / 100 == first_fixed_versions[i] / 100) return server_version >= first_fixed_versions[i];
    return true;
}

bool peek_transport_is_suitable(const struct connection *connection, uint64_t backlog_bytes) {
    /* If the relay is suspended, its backend blocks in sending a batch and retains the slot's copy. Only
     * tcp_user_timeout terminates such a backend, so a Unix-domain socket is not suitable. */
    return backlog_bytes >= MIN_BACKLOG_BYTES && connection_is_tcp(connection) &&
           can_advance_safely(connection_get_version_number(connection));
}

struct peek_transport *peek_transport_create(struct worker_group *workers, struct leader_term *term) {
    struct peek_transport *transport = memory_allocate(1, sizeof *transport);
    transport->workers = workers;
    transport->term = term;
    transport->confirmed_lsn = term->slot.confirmed_lsn;
    return transport;
}

static void destroy_fetcher(void *resource) {
    struct fetcher *fetcher = resource;
    peek_batches_destroy(fetcher->batches);
    buffer_free(&fetcher->frames);
    free(fetcher);
}

static void stop_fetching(struct peek_transport *transport) {
    if (!transport->fetch_worker) return;
    task_release(transport->fetch_task);
    worker_close(transport->fetch_worker, destroy_fetcher, transport->fetcher);
    transport->fetch_task = nullptr;
    transport->fetch_worker = nullptr;
    transport->fetcher = nullptr;
}

void peek_transport_cancel(struct peek_transport *transport) {
    if (!transport) return;
    stop_fetching(transport);
    task_release(transport->advance_task);
    transport->advance_task = nullptr;
}

void peek_transport_destroy(struct peek_transport *transport) {
    if (!transport) return;
    assert(!transport->fetch_worker && !transport->advance_task);
    buffer_free(&transport->frames);
    free(transport);
}

static enum poll_result open_transport(void *self, uint64_t start_lsn, [[maybe_unused]] struct error *error) {
    struct peek_transport *transport = self;
    const struct leader_term *term = transport->term;
    transport->fetch_worker = worker_create(transport->workers);
    transport->fetcher = memory_allocate(1, sizeof *transport->fetcher);
    transport->fetcher->batches = peek_batches_create(term->config, &term->address, term->identity.slot, start_lsn,
                                                      worker_get_cancel_token(transport->fetch_worker));
    log_message(LOG_LEVEL_INFO, "reading a backlog of %" PRIu64 " MB in batches",
                (term->catalog.wal_end_lsn - start_lsn) >> 20);
    return POLL_DONE;
}

static bool fetch_frames(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct fetcher *fetcher = context;
    return peek_batches_read_frames(fetcher->batches, &fetcher->frames, error);
}

/* Once the fetch has finished, swaps its frames into `frames`; they are valid even if the fetch failed. After a
 * successful fetch, starts the next one. */
static void swap_frame_buffers(struct peek_transport *transport) {
    struct fetcher *fetcher = transport->fetcher;
    enum poll_result result = worker_poll_operation(transport->fetch_worker, &transport->fetch_task, fetch_frames,
                                                    fetcher, &transport->end_reason);
    if (result == POLL_PENDING) return;
    struct buffer consumed_frames = transport->frames;
    transport->frames = fetcher->frames;
    transport->read_offset = 0;
    fetcher->frames = consumed_frames;
    buffer_truncate(&fetcher->frames, 0);
    if (result == POLL_DONE)
        transport->fetch_task = worker_submit_task(transport->fetch_worker, fetch_frames, fetcher, nullptr, NO_TIMEOUT);
    else
        stop_fetching(transport);
}

static bool has_unread_frames(const struct peek_transport *transport) {
    return transport->read_offset < transport->frames.len;
}

static enum poll_result read_frame(void *self, [[maybe_unused]] bool is_behind, struct slice *frame,
                                   [[maybe_unused]] struct error *error) {
    struct peek_transport *transport = self;
    if (!has_unread_frames(transport) && transport->fetch_worker) swap_frame_buffers(transport);
    if (!has_unread_frames(transport)) return POLL_PENDING;
    const char *header = transport->frames.data + transport->read_offset;
    memcpy(&frame->len, header, sizeof frame->len);
    frame->ptr = header + sizeof frame->len;
    transport->read_offset += sizeof frame->len + frame->len;
    return POLL_DONE;
}

static void stop_reading(void *self, const char *reason) {
    struct peek_transport *transport = self;
    if (!transport->end_reason.kind) error_set(&transport->end_reason, ERROR_TRANSIENT, "%s", reason);
    transport->read_offset = transport->frames.len;
    stop_fetching(transport);
}

static bool send_status(void *self, struct wal_status status, [[maybe_unused]] struct error *error) {
    struct peek_transport *transport = self;
    transport->confirmed_lsn = max_u64(transport->confirmed_lsn, status.flushed_lsn);
    return true;
}

static bool advance_slot(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct peek_transport *transport = context;
    struct leader_term *term = transport->term;
    if (!leader_term_check_slot_unchanged(term, error)) return false;
    if (transport->advance_lsn <= term->slot.confirmed_lsn) return true;
    if (slot_advance(term->connection, term->identity.slot, transport->advance_lsn, SLOT_ADVANCE_TIMEOUT_MS,
                     &transport->advance_error))
        term->slot.confirmed_lsn = transport->advance_lsn;
    return true;
}

static enum poll_result poll_advance(struct peek_transport *transport, struct error *error) {
    return worker_poll_operation(transport->term->worker, &transport->advance_task, advance_slot, transport, error);
}

static bool run_periodic_tasks(void *self, struct error *error) {
    struct peek_transport *transport = self;
    uint64_t now_ms = uv_now(transport->term->loop);
    if (!transport->advance_task) {
        if (now_ms < transport->next_advance_ms) return true;
        transport->advance_lsn = transport->confirmed_lsn;
        transport->advance_start_ms = now_ms;
    }
    enum poll_result result = poll_advance(transport, error);
    if (result != POLL_DONE) return result == POLL_PENDING;
    if (transport->advance_error.kind) stop_reading(transport, transport->advance_error.message);
    uint64_t interval_ms =
        min_u64(ADVANCE_INTERVAL_FACTOR * (now_ms - transport->advance_start_ms), LEADER_PING_INTERVAL_MS);
    transport->next_advance_ms = now_ms + max_u64(interval_ms, MIN_ADVANCE_INTERVAL_MS);
    return true;
}

static struct wal_transport_stats get_stats(const void *self) {
    const struct peek_transport *transport = self;
    bool has_ended = transport->end_reason.kind && !has_unread_frames(transport);
    return (struct wal_transport_stats){.end_reason = has_ended ? transport->end_reason.message : nullptr};
}

static enum poll_result close_transport(void *self, struct error *error) {
    struct peek_transport *transport = self;
    assert(!transport->fetch_worker);
    buffer_free(&transport->frames);
    transport->read_offset = 0;
    return transport->advance_task ? poll_advance(transport, error) : POLL_DONE;
}

struct wal_transport peek_transport_get_interface(struct peek_transport *transport) {
    static const struct wal_transport_ops ops = {
        .open_transport = open_transport,
        .read_frame = read_frame,
        .send_status = send_status,
        .run_periodic_tasks = run_periodic_tasks,
        .get_stats = get_stats,
        .stop_reading = stop_reading,
        .close_transport = close_transport,
    };
    return (struct wal_transport){.self = transport, .ops = &ops};
}
