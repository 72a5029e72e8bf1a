#include "walrelay/source/stream_connector.h"

#include "walrelay/postgres/replication.h"
#include "walrelay/postgres/server.h"

/* The bounds of the delay before the next term, after the server has rejected the stream connection. A standby may
 * occupy the last WAL sender. It must take over and start its stream before this relay connects again; otherwise the
 * two relays would exchange roles forever. */
constexpr uint64_t MIN_REJECTION_DELAY_MS = 1'000;
constexpr uint64_t MAX_REJECTION_DELAY_MS = 16'000;

/* A failover after the lock connection was opened can put a server with another WAL history at the same address. */
static bool check_same_server(const struct leader_term *term, struct connection *connection, struct error *error) {
    struct source_identity identity = {};
    if (!server_read_identity(connection, &identity, error)) return false;
    if (identity.system_id == term->identity.system_id && identity.timeline == term->identity.timeline) return true;
    return error_set(error, ERROR_TRANSIENT, "the server at %s:%s was replaced after the leader lock was taken",
                     term->address.host, term->address.port);
}

static struct connection *open_stream_connection(struct stream_connector *connector,
                                                 const struct cancel_token *cancel_token, struct error *error) {
    struct leader_term *term = connector->term;
    struct connection *connection =
        connection_open_replication(term->config->connection, &term->address, cancel_token, error);
    if (connection) {
        connector->rejection_delay_ms = 0;
        return connection;
    }
    error_add_context(error, "the leader requires a second replication connection for the stream");
    /* If the lock connection still works, the cause is a connection limit and not an outage. */
    struct error ping_error;
    if (error->kind == ERROR_TRANSIENT) connector->is_rejected = leader_term_ping_server(term, &ping_error);
    return nullptr;
}

/* The lock connection has queried the tables, so replication_start requires a new connection. */
bool stream_connector_start_stream(void *context, uint64_t start_lsn, const struct cancel_token *cancel_token,
                                   struct connection **connection, struct error *error) {
    struct stream_connector *connector = context;
    const struct leader_term *term = connector->term;
    *connection = open_stream_connection(connector, cancel_token, error);
    if (!*connection) return false;
    if (!check_same_server(term, *connection, error)) return false;
    if (!leader_term_check_slot_unchanged(term, error)) return false;
    struct pgoutput_options options = pgoutput_options_from_config(term->config->capture);
    return replication_start(*connection, term->identity.slot, &options, start_lsn, error);
}

void stream_connector_delay_next_term(struct stream_connector *connector) {
    if (!connector->is_rejected) return;
    connector->is_rejected = false;
    connector->rejection_delay_ms =
        min_u64(max_u64(2 * connector->rejection_delay_ms, MIN_REJECTION_DELAY_MS), MAX_REJECTION_DELAY_MS);
    connector->term->next_acquire_ms = uv_now(connector->term->loop) + connector->rejection_delay_ms;
}
