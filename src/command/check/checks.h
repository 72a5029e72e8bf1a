/* The individual checks. runner.c gives each its id and prerequisites, and docs/setup.md describes it. Private to this
 * directory. The checks block. */
#pragma once

#include "context.h"

/* Adds findings to `context`. Returns true when it has established the prerequisite that it provides; the result of a
 * check that provides none is ignored. */
typedef bool check_function(struct check_context *context);

/* check_server.c */
check_function check_postgres_connection;
check_function check_wal_level;
check_function check_wal_senders;
check_function check_replication_connection;
check_function check_synchronous_standbys;
check_function check_wal_retention;

/* check_slot.c */
check_function check_slot_state;
check_function check_free_slots;
check_function check_failover;
check_function check_failover_gap;
check_function check_unused_slot;

/* check_outbox.c */
check_function check_tables;
check_function check_columns;
check_function check_converters;
check_function check_publication;
check_function check_replica_identity;
check_function check_backfill;
check_function check_dead_letters;

/* check_maintenance.c */
check_function check_marks;
check_function check_poll_index;
check_function check_poll_order;
check_function check_retention;
check_function check_retention_index;

/* check_rows.c. It closes the database connection. */
check_function check_sample_rows;

/* check_kafka.c */
check_function check_kafka_connection;
check_function check_librdkafka_version;

/* check_checkpoint.c */
check_function check_checkpoint_topic;
check_function check_gap;

/* check_topics.c */
check_function check_topics;
check_function check_in_sync_replicas;
check_function check_record_size;
check_function check_batch_size;
check_function check_compaction;
