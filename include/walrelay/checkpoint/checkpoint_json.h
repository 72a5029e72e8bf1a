/* The JSON value in which a checkpoint is stored. No I/O; any thread.
 *
 *     {"format":1,"timeline":1,"lsn":"0/16B3748","ordinal":0,"publication":"walrelay",
 *      "version":2,"generation":1767225600000000,"sequence":7,
 *      "last_commit":{"lsn":"0/16B3718","xid":741,"time_us":1767225612345678,"hash":0},"source_state":{...}}
 *
 * Release 0.1 writes only the first line, and ignores other members. A release that adds members raises "version";
 * "format" changes only when older releases must reject the value. "last_commit" and "source_state" are optional.
 *
 * "publication" holds the ordinal scope, which identifies the changes that an ordinal counts: the publication's name,
 * followed by "+messages" when logical decoding messages are counted too. "sequence" orders the writes of one
 * generation. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/model/checkpoint.h"

/* Below Kafka's default max.message.bytes, and the segment size of the checkpoint topic. */
constexpr size_t MAX_CHECKPOINT_BYTES = 900'000;

/* A checkpoint as it is stored. A zero-initialised one is empty; release it with buffer_free(&state_buffer). */
struct decoded_checkpoint {
    struct checkpoint checkpoint; /* `system_id` is not stored, and is 0 */
    uint64_t sequence;
    struct buffer state_buffer; /* the memory of `checkpoint.source_state`, in compact form */
};

/* Appends `checkpoint` to `json`; with generation 0, only the members of release 0.1. Fails when `source_state` is not
 * a JSON object, or when the value exceeds MAX_CHECKPOINT_BYTES. */
[[nodiscard]] bool checkpoint_json_encode(const struct checkpoint *checkpoint, uint64_t sequence,
                                          const char *ordinal_scope, struct buffer *json, struct error *error);
/* Replaces `decoded`, or leaves it unchanged on failure. When the stored scope differs from `ordinal_scope`, the stored
 * ordinal counts other changes, so the ordinal is set to 0. */
[[nodiscard]] bool checkpoint_json_decode(struct slice json, const char *ordinal_scope,
                                          struct decoded_checkpoint *decoded, struct error *error);
