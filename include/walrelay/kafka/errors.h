/* The hints that both the relay and `check` give for a problem with a topic. */
#pragma once

#define KAFKA_HINT_MISSING_TOPIC "Create the topic, or correct --topic."
#define KAFKA_HINT_MISSING_PARTITION "Add partitions to the topic."
#define KAFKA_HINT_RECORD_EXCEEDS_CLIENT_LIMIT "Raise -X message.max.bytes, and the topic's max.message.bytes with it."
#define KAFKA_HINT_RECORD_EXCEEDS_TOPIC_LIMIT                                                                          \
    "Raise the topic's max.message.bytes, or compress with -X compression.type=zstd."
