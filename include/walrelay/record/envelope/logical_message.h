/* Decodes the JSON content of a logical decoding message into fields, as DecodeLogicalDecodingMessageContent does. The
 * caller owns the decoder, and one thread at a time may use it. */
#pragma once

#include "walrelay/model/change.h"
#include "walrelay/record/envelope/change_fields.h"

/* A zeroed decoder is valid. */
struct message_decoder {
    /* Has a text column for each member of the last message. It is replaced only when the member names change. */
    struct relation *relation;
    struct buffer content;
};

enum message_result {
    MESSAGE_DECODED,
    MESSAGE_IGNORED,        /* The configuration does not select the message's prefix. */
    MESSAGE_INVALID,        /* `error` is set, and `fields` is unchanged. */
    MESSAGE_WITHOUT_SCHEMA, /* `error` is set because no schema describes the content; `fields` has only its texts. */
};

/* Decodes the content of `change` into `fields`, which is valid until the next call or the reset of `arena`. A schema
 * is inferred only if `is_typed`; otherwise each member keeps the text that the application wrote. */
[[nodiscard]] enum message_result message_decoder_decode(struct message_decoder *decoder,
                                                         const struct logical_message_config *config,
                                                         const struct change *change, bool is_typed,
                                                         struct arena *arena, struct change_fields *fields,
                                                         struct error *error);

/* Releases the contents of `decoder`. */
void message_decoder_free(struct message_decoder *decoder);
