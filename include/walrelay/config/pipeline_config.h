/* The configuration of one pipeline, composed of the configuration of each module.
 *
 * The members point to each other, so the struct must not be copied or moved. It is immutable once loaded, and any
 * thread may then read it. The program_config that contains it owns its strings and lists. */
#pragma once

#include "walrelay/base/backoff.h"
#include "walrelay/dead_letter/dead_letter_config.h"
#include "walrelay/kafka/kafka_config.h"
#include "walrelay/metrics/metrics_config.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/outbox/retention_config.h"
#include "walrelay/postgres/capture_config.h"
#include "walrelay/postgres/connect.h"
#include "walrelay/record/record_config.h"
#include "walrelay/registry/registry_config.h"
#include "walrelay/source/source_config.h"

/* Where the checkpoint is stored: the values of --checkpoint. */
enum checkpoint_storage { CHECKPOINT_STORAGE_KAFKA, CHECKPOINT_STORAGE_NONE };

struct pipeline_config {
    struct connection_config database;
    struct capture_config capture;
    struct kafka_config kafka;
    struct registry_config registry;
    struct record_config record;
    struct dead_letter_config dead_letter;
    struct mark_config marks;
    struct retention_config retention;
    struct source_config source;
    struct metrics_config metrics;
    struct retry_config retry;
    enum checkpoint_storage checkpoint_storage; /* the modules read the flags that are derived from it */
};
