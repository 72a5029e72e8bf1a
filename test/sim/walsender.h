/* Encodes one replication stream from the simulated WAL, frame by frame. */
#pragma once

#include "database.h"

constexpr uint32_t OUTBOX_TABLE_OID = 1;
constexpr uint32_t OTHER_TABLE_OID = 2;

struct walsender {
    size_t next_commit_index;
    size_t next_row_id;
    bool is_in_transaction;
    bool is_relation_sent[OTHER_TABLE_OID + 1]; /* Indexed by OID. */
    uint64_t decoded_lsn;                       /* The LSN that the next keepalive reports at least. */
};

/* Starts a new stream at `requested_lsn`, or at the slot's confirmed LSN if that is later. */
void walsender_start(struct walsender *walsender, struct simulation *simulation, uint64_t requested_lsn);

/* Encodes into `output` the next frame of the WAL before `end_lsn`. Returns false if there is none. */
bool walsender_encode_next_frame(struct walsender *walsender, struct simulation *simulation, uint64_t end_lsn,
                                 struct buffer *output);
