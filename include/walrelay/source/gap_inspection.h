/* The gap check of `check` and `status`. It takes no lock and changes nothing, so it can run beside a relay. Blocks;
 * any thread. */
#pragma once

#include "walrelay/kafka/kafka_config.h"
#include "walrelay/source/database_client.h"

/* Loads the checkpoint from Kafka, and compares it with the slot, the server's WAL history and `client->catalog`, which
 * must be loaded. Opens a replication connection for that. Sets `has_checkpoint`; without a checkpoint it succeeds.
 * Fails with ERROR_CODE_GAP if a relay would block, and with any other code if that could not be determined. It does
 * not decode the WAL, so only a relay detects a restore after which the WAL has passed the checkpoint again. */
[[nodiscard]] bool gap_inspection_run(const struct database_client *client, const struct kafka_config *kafka,
                                      bool *has_checkpoint, struct error *error);
