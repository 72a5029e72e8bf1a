/* The psql script with which an administrator prepares a database for an unprivileged relay. No I/O; any thread. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/dead_letter/dead_letter_config.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/outbox/retention_config.h"
#include "walrelay/postgres/capture_config.h"

struct setup_script_config {
    const struct capture_config *capture;
    const struct mark_config *mark;
    const struct retention_config *retention;
    const struct dead_letter_config *dead_letter;
    const char *role;     /* the relay's role */
    bool is_partitioned;  /* a new outbox is partitioned by time */
    uint64_t shard_count; /* 0: no shards */
};

/* Appends the script to `output`. Fails if the configuration does not determine the outbox's name, has a name that
 * PostgreSQL would truncate, or asks for shards that cannot work. */
[[nodiscard]] bool setup_script_write(const struct setup_script_config *config, struct buffer *output,
                                      struct error *error);
