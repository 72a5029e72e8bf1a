"""The benchmarks' input: outbox rows of a given size and format, with their own database and topics."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Self

from confluent_kafka import Consumer, IsolationLevel, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec

from harness.kafka import Kafka
from harness.postgres import Postgres
from harness.slot import Slot
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

KEY_COUNT = 100_000
STREAMING_ROLE = "streamer"  # Lacks the privilege to read batches, so it drains like a relay that lags while connected.
STALL_TIMEOUT_SECONDS = 5
MAX_RECORD_BYTES = 4 << 20
# The bytes that each part adds to a JSON payload.
WORD_BYTES, ITEM_BYTES, ORDER_BYTES, TIMESTAMP_BYTES = 33, 31, 160, 34
TRACEPARENT_COLUMN = (
    "traceparent text DEFAULT '00-' || md5(random()::text) || '-' || left(md5(random()::text), 16) || '-01'"
)

name_counter = itertools.count(1)


def exit_unless(condition: object, message: str) -> None:
    if not condition:
        raise SystemExit(message)


@dataclass(frozen=True)
class Workload:
    event_count: int
    payload_bytes: int = 260  # Approximate.
    events_per_transaction: int = 100
    topic_count: int = 3
    partitions_per_topic: int = 6
    is_nested: bool = False  # The size comes from many small objects, not from one long string.
    is_bytea: bool = False  # The payload is a Protobuf message with one string.
    has_traceparent: bool = False
    unpublished_rows_per_event: int = 0  # Copies of each event that go to a table outside the publication.

    def build_payload_sql(self) -> str:
        """Returns an expression over the key `k`. Its text is random, so that compression cannot shrink it."""
        if self.is_bytea:
            word_count = self.payload_bytes // WORD_BYTES
            length_hex = _encode_varint(word_count * WORD_BYTES - 1).hex()
            return f"'\\x0a{length_hex}'::bytea || convert_to({_build_random_text_sql(word_count)}, 'UTF8')"
        timestamp = "'at', extract(epoch FROM clock_timestamp())"
        if self.payload_bytes < ORDER_BYTES:
            note = _build_random_text_sql((self.payload_bytes - TIMESTAMP_BYTES) // WORD_BYTES)
            return f"jsonb_build_object({timestamp}, 'note', {note})"
        padding_bytes = self.payload_bytes - ORDER_BYTES
        items, word_count = (padding_bytes // ITEM_BYTES, 1) if self.is_nested else (1, padding_bytes // WORD_BYTES)
        return f"""jsonb_build_object({timestamp}, 'customer', md5(k::text), 'total', k / 7.0::float4,
            'currency', 'EUR', 'items', (SELECT jsonb_agg(jsonb_build_object('sku', k + n, 'quantity', 2))
                      FROM generate_series(1, {items}) n), 'note', {_build_random_text_sql(word_count)})"""

    def build_insert_sql(self, count: int | str) -> str:
        columns = "(aggregate_type, aggregate_id, type, payload)"
        events = f"""INSERT INTO outbox {columns}
            SELECT k % {self.topic_count}, 'key-' || k, 'Created', {self.build_payload_sql()}
            FROM (SELECT (random() * {KEY_COUNT})::int AS k FROM generate_series(1, {count})) AS keys"""
        if not self.unpublished_rows_per_event:
            return events
        return f"""WITH events AS ({events} RETURNING *) INSERT INTO other {columns}
            SELECT {columns[1:-1]} FROM events, generate_series(1, {self.unpublished_rows_per_event})"""


def _build_random_text_sql(word_count: int) -> str:
    """The subquery refers to `k`, because PostgreSQL would otherwise evaluate it once for all rows."""
    return f"(SELECT string_agg(md5(random()::text), ' ') FROM generate_series(0 * k + 1, {word_count}))"


def _encode_varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _encode_varint(number >> 7)


class Backlog:
    """Writes the workload on entry. Each system reads a copy of a slot created before that, so all read one WAL."""

    def __init__(self, postgres: Postgres, kafka: Kafka, workload: Workload) -> None:
        self.kafka, self.workload = kafka, workload
        self.database = postgres.create_database(f"bench{next(name_counter)}")
        self.template_slot = Slot(self.database, f"{self.database.name}_start")
        self.topic_template = self.database.name + ".${routedByValue}"
        self.topics = [f"{self.database.name}.{route}" for route in range(workload.topic_count)]
        self.partitions = [
            TopicPartition(topic, number) for topic in self.topics for number in range(workload.partitions_per_topic)
        ]

    def __enter__(self) -> Self:
        workload, topic_config = self.workload, {"max.message.bytes": str(MAX_RECORD_BYTES)}
        topics = [NewTopic(topic, workload.partitions_per_topic, config=topic_config) for topic in self.topics]
        for creation in self.kafka.admin.create_topics(topics).values():
            creation.result()
        self.database.sql(f"""CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregate_type text,
                aggregate_id text, type text, payload {"bytea" if workload.is_bytea else "jsonb"},
                created_at timestamptz DEFAULT now() {f", {TRACEPARENT_COLUMN}" if workload.has_traceparent else ""});
            CREATE TABLE other (LIKE outbox INCLUDING ALL);
            REVOKE EXECUTE ON FUNCTION pg_logical_slot_get_binary_changes FROM PUBLIC;
            CREATE PUBLICATION walrelay FOR TABLE outbox WITH (publish = 'insert')""")
        self.template_slot.create()
        step = workload.events_per_transaction
        self.database.sql(f"""DO $$ BEGIN FOR done IN 0..{workload.event_count - 1} BY {step} LOOP
            {workload.build_insert_sql(f"least({step}, {workload.event_count} - done)")}; COMMIT; END LOOP; END $$""")
        self.database.sql("CHECKPOINT")
        self.end_lsn = self.database.get_wal_position()
        wait_until("the partitions' leaders", self._has_partition_leaders)
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        if not exception_type:
            self.database.drop()
            for deletion in self.kafka.admin.delete_topics(self.topics).values():
                deletion.result()

    def _has_partition_leaders(self) -> bool:
        return not any(future.exception() for future in self._request_end_offsets().values())

    def _request_end_offsets(self) -> dict:
        latest = {partition: OffsetSpec.latest() for partition in self.partitions}
        committed = IsolationLevel.READ_COMMITTED
        return self.kafka.admin.list_offsets(latest, isolation_level=committed, request_timeout=DEFAULT_TIMEOUT_SECONDS)

    def get_end_offsets(self) -> list[TopicPartition]:
        return [
            TopicPartition(p.topic, p.partition, end.result().offset) for p, end in self._request_end_offsets().items()
        ]

    def count_offsets(self) -> int:
        return sum(end.offset for end in self.get_end_offsets())

    def wait_until_delivered(self, target_count: int, check_health: Callable[[], None]) -> None:
        """Polls rarely while the end is far, to leave the CPU to the measured system, and often when it is near."""
        start_time = last_progress_time = time.monotonic()
        initial_count = count = self.count_offsets()
        while count < target_count:
            now = time.monotonic()
            if count > initial_count:
                remaining_seconds = (target_count - count) * (now - start_time) / (count - initial_count)
                poll_interval = max(remaining_seconds / 4, 0.002)
            else:
                poll_interval = (now - start_time) / 50
            time.sleep(min(poll_interval, 0.1))
            stalled_seconds = now - last_progress_time
            if (new_count := self.count_offsets()) > count:
                count, last_progress_time = new_count, now
            elif stalled_seconds > STALL_TIMEOUT_SECONDS:
                check_health()
                exit_unless(stalled_seconds < DEFAULT_TIMEOUT_SECONDS, f"{target_count - count} records never arrived")

    @contextmanager
    def copy_slot(self) -> Iterator[Slot]:
        slot = Slot(self.database, f"bench_slot{next(name_counter)}")
        self.database.sql("SELECT pg_copy_logical_replication_slot(%s, %s)", self.template_slot.name, slot.name)
        yield slot
        slot.drop()

    def create_consumer(self, positions: list[TopicPartition], **settings: object) -> closing[Consumer]:
        defaults = {"group.id": "bench", "enable.auto.commit": False, "socket.nagle.disable": True}
        consumer = Consumer({**self.kafka.client_settings, **defaults, **settings})
        consumer.assign(positions)
        return closing(consumer)

    def count_records_from(self, positions: list[TopicPartition]) -> int:
        """Consumes the records to count them, because transaction markers also occupy offsets."""
        count, unfinished_partitions = 0, len(positions)
        with self.create_consumer(
            positions, **{"enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
        ) as consumer:
            while unfinished_partitions:
                message = consumer.poll(DEFAULT_TIMEOUT_SECONDS)
                exit_unless(message is not None, "the topics could not be read to their ends")
                if message.error():  # The end of a partition.
                    unfinished_partitions -= 1
                else:
                    count += 1
        return count

    def read_sample_from(self, positions: list[TopicPartition]) -> bytes:
        """Returns the header names and the value of one record, concatenated."""
        with self.create_consumer(positions, **{"queued.min.messages": 1}) as consumer:
            message = consumer.poll(DEFAULT_TIMEOUT_SECONDS)
            return " ".join(name for name, _ in message.headers()).encode() + message.value()
