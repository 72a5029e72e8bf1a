"""Shared functions of the `find` and `verify` tests."""

import json

from confluent_kafka import Producer, TopicPartition

from harness.wait import DEFAULT_TIMEOUT_SECONDS

STATES = [
    "delivered",
    "pending",
    "parked",
    "filtered",
    "expired",
    "compacted",
    "missing",
    "duplicated",
    "changed",
    "moved",
]
DIFFERENCES = set(STATES[-4:])


def run_verify(pipeline, *flags, **counts):
    """Requires exactly these counts, and the exit code that goes with them."""
    command = pipeline.launch("verify", "--json", *flags).wait()
    report = json.loads(command.stdout)
    assert {state: report[state] for state in STATES if report[state]} == counts
    command.expect_exit(1 if DIFFERENCES & set(counts) else 0)
    return report


def run_find(pipeline, event, state, *flags):
    command = pipeline.launch("find", str(event), "--json", *flags).wait()
    result = json.loads(command.stdout)
    assert result["state"] == state
    command.expect_exit(1 if state in DIFFERENCES else 0)
    return result


def produce_records(producer, records):
    for record in records:
        producer.produce(
            record.topic,
            record.value,
            record.key,
            record.partition,
            headers=record.headers,
            timestamp=record.timestamp_ms,
        )
    assert producer.flush(DEFAULT_TIMEOUT_SECONDS) == 0


def inject_records(pipeline, *records):
    produce_records(Producer(pipeline.kafka.client_settings), records)


def remove_records_before(pipeline, offsets):
    """Deletes records as Kafka's retention does. `offsets` has one offset for each partition."""
    partition_offsets = [
        TopicPartition(pipeline.topic(), partition, offset) for partition, offset in enumerate(offsets)
    ]
    for result in pipeline.kafka.admin.delete_records(partition_offsets).values():
        result.result()


def insert_skipped_event(pipeline, **columns):
    """Inserts a row and advances the slot past it, so that the event is never delivered."""
    pipeline.insert(**columns)
    pipeline.slot.wait_until_released()
    pipeline.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", pipeline.slot.name)
