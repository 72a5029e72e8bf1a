/* The source of one process: a session with the simulated database, whose stream goes through the real decoder. */
#pragma once

#include "snapshot.h"
#include "walrelay/model/source.h"
#include "walsender.h"

/* A term's minimum generation is its session id times this, which stands for the server's clock. */
constexpr uint64_t GENERATIONS_PER_SESSION = 1000;

struct simulated_source {
    struct simulation *simulation;
    bool has_found_gap; /* The stream of the last term lacked the last commit. This field outlasts the term. */
    uint64_t session_id;
    unsigned restore_count; /* That of the database when the session began. */
    /* The end of the WAL when the session was last connected. The socket's buffer may hold frames up to this LSN. */
    uint64_t buffered_lsn;
    size_t known_row_count;           /* The rows that existed at that time. */
    uint64_t disconnect_detection_ms; /* A lost session is not detected before this time. */
    bool is_dropping_packets;
    bool is_in_transaction; /* The last item was a change from the stream. */

    bool is_reading_snapshot;
    struct snapshot snapshot;
    struct source_state stream_state; /* The state at the start of the stream. */
    struct position completed_position;

    struct walsender walsender;
    struct decoder *decoder; /* nullptr until the stream starts. */
    struct buffer frame;
    struct slice values[COLUMN_COUNT];
};

/* Initializes `source` and returns its interface. */
struct source simulated_source_init(struct simulated_source *source, struct simulation *simulation);

/* Returns whether requests of `source` reach the server. */
bool simulated_source_is_connected(const struct simulated_source *source);

/* Drops all further packets of the session. Each end detects that after its own random delay. */
void simulated_source_drop_packets(struct simulated_source *source);

/* Closes the session and resets `source`, as releasing leadership or killing the process does. */
void simulated_source_disconnect(struct simulated_source *source);
