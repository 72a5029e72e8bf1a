/* Opens the leader's second replication connection and starts the stream on it. A source embeds the struct. */
#pragma once

#include "walrelay/source/leader_term.h"
#include "walrelay/source/stream_transport.h"

/* Set `term`, and zero the other fields. The term's worker writes them, and the loop thread uses them between terms. */
struct stream_connector {
    struct leader_term *term;
    bool is_rejected;            /* the server refused the connection although it is running */
    uint64_t rejection_delay_ms; /* doubles with each consecutive rejection */
};

/* Its context is the stream_connector. Fails when the server or the slot has changed since the term began. */
stream_start_function stream_connector_start_stream;
/* Loop thread, once the term has ended. Delays the next term if the server has rejected the connection. */
void stream_connector_delay_next_term(struct stream_connector *connector);
