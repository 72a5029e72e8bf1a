/* Builds the commands of Kafka's command-line tools that hints tell an operator to run. Any thread. The functions read
 * the property files, so they can block. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/kafka/kafka_config.h"

/* Appends the kafka-acls.sh command that lets the user of `config` use the compacted topic `topic`. The principal is
 * the placeholder User:NAME when it does not follow from the properties, or is read from a secret file. */
void admin_commands_append_grant(const struct kafka_config *config, const char *topic, struct buffer *command);
/* Appends the kafka-topics.sh command that creates the compacted topic `topic`. */
void admin_commands_append_create(const struct kafka_config *config, const char *topic, struct buffer *command);
