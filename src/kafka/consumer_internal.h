/* The definition of kafka_consumer, for the files that implement its operations. */
#pragma once

#include "client.h"
#include "topic_cache.h"
#include "walrelay/kafka/consumer.h"

struct kafka_consumer {
    struct kafka_client client;
    struct topic_cache topics;
};
