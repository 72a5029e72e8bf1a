/* The options of the pgoutput plugin, for the replication stream and for the SQL decoding functions. No I/O. */
#pragma once

#include "walrelay/postgres/capture_config.h"

struct pgoutput_options {
    const char *publication; /* borrowed */
    bool should_send_messages;
};

static inline struct pgoutput_options pgoutput_options_from_config(const struct capture_config *config) {
    return (struct pgoutput_options){.publication = config->publication,
                                     .should_send_messages = config->should_read_messages};
}
