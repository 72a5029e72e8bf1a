"""A snapshot's temporary files and memory do not grow with the table."""

import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from harness.postgres import Postgres
from harness.relay import is_sanitized
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

MAX_MEMORY_MEGABYTES = 64
RANDOM_ID = "ALTER TABLE outbox DROP id, ADD id uuid PRIMARY KEY DEFAULT gen_random_uuid()"
TIME_INDEX = "CREATE INDEX ON outbox (created_at)"


def assert_memory_is_bounded(relay):
    assert is_sanitized() or relay.get_peak_memory_megabytes() < MAX_MEMORY_MEGABYTES


def limit_temporary_files(pipeline, size):
    pipeline.sql(f"ALTER DATABASE {pipeline.database.name} SET temp_file_limit = '{size}'")


@pytest.mark.parametrize(
    ("definition", "created_at", "exceeds_limit"),
    [
        ("ALTER TABLE outbox ADD PRIMARY KEY (id)", "now()", False),
        (f"{RANDOM_ID}; {TIME_INDEX}", "now() + n / 10 * interval '1 s'", False),
        (f"{RANDOM_ID}; {TIME_INDEX}", "now()", False),
        (RANDOM_ID, "now() + n / 10 * interval '1 s'", True),
    ],
    ids=["integer key", "time with index", "one time with index", "time without index"],
)
def test_snapshot_completes_without_temporary_files(pipeline, definition, created_at, exceeds_limit):
    row_count = 100_000
    pipeline.sql(definition)
    pipeline.insert(row_count, aggregate_id="'one key'", payload="to_jsonb(n)", created_at=created_at)
    limit_temporary_files(pipeline, "0")
    relay = pipeline.catch_up()
    assert bool(relay.get_messages("sorting the keys of table public.outbox exceeds temp_file_limit")) == exceeds_limit
    assert [int(record.value) for record in pipeline.read_records()] == list(range(1, row_count + 1))


@pytest.mark.slow
def test_keys_beyond_one_list_in_memory_are_read_in_several(pipeline):
    row_count = 1_100_000
    pipeline.sql("ALTER TABLE outbox DROP id, ADD id uuid DEFAULT gen_random_uuid()")
    pipeline.insert(row_count, aggregate_id="'one key'", payload="to_jsonb(n)")
    limit_temporary_files(pipeline, "10MB")
    pipeline.catch_up()
    assert [int(record.value) for record in pipeline.read_records()] == list(range(1, row_count + 1))


@pytest.mark.parametrize("definition", ["ALTER TABLE outbox ADD PRIMARY KEY (id)", RANDOM_ID], ids=["keyset", "list"])
def test_large_rows_after_small_ones_stay_within_the_memory_bound(pipeline, definition):
    pipeline.sql(definition)
    pipeline.insert(25_000)
    pipeline.insert(200, payload="to_jsonb(repeat('x', 900000))")
    relay = pipeline.start()
    assert pipeline.count_records() == 25_200
    assert_memory_is_bounded(relay)


@pytest.mark.slow
def test_ten_million_rows_survive_five_kills_and_ten_missed_rows_are_recovered(new_pipeline, cleanup):
    row_count, kill_count, max_repeated_seconds = 10_000_000, 5, 3
    pipeline = new_pipeline(postgres=cleanup.enter_context(Postgres(max_wal_size="4GB")))
    pipeline.insert(row_count, aggregate_id="n", type="NULL", payload="NULL", created_at="NULL")
    pipeline.sql("ALTER TABLE outbox ADD PRIMARY KEY (id)")
    limit_temporary_files(pipeline, "10MB")

    relay, resumed_count, repeated_count = pipeline.launch("run"), 0, 0
    for step in range(1, kill_count + 1):
        start_time, target_count = time.monotonic(), row_count * step // (kill_count + 1)
        wait_until(f"{target_count} records", lambda target=target_count: pipeline.count_records() >= target)
        assert_memory_is_bounded(relay)
        relay.kill()
        reached_count = pipeline.count_records() - repeated_count
        rows_per_second = (reached_count - resumed_count) / (time.monotonic() - start_time)
        relay = pipeline.launch("run")
        resumed_count = int(relay.wait_for_message("backfill: resuming after ").split()[3])
        assert reached_count - resumed_count <= max_repeated_seconds * rows_per_second
        repeated_count += reached_count - resumed_count
    relay.wait_until_streaming()
    assert_memory_is_bounded(relay)
    assert relay.stop().get_messages("backfill: done") == [f"backfill: done, {row_count} rows"]

    sent_count = pipeline.count_records()
    pipeline.slot.wait_until_released()
    pipeline.sql("VACUUM FREEZE outbox")
    pipeline.insert(10, aggregate_id=f"{row_count} + n")
    pipeline.slot.advance()
    pipeline.recover()
    assert pipeline.count_records() - sent_count == 10
    assert_each_key_is_delivered(pipeline, row_count + 10)


def assert_each_key_is_delivered(pipeline, row_count):
    """The keys are the numbers from 1 to `row_count`. Too many for read_records, which keeps every record."""
    is_delivered = bytearray(row_count + 1)
    settings = {**pipeline.kafka.client_settings, "group.id": "unused", "enable.auto.commit": False}
    with closing(Consumer({**settings, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10})) as consumer:
        consumer.assign(pipeline.kafka.list_partitions(pipeline.prefix))
        unread_count = pipeline.count_records()
        while unread_count:
            messages = consumer.consume(min(unread_count, 10_000), DEFAULT_TIMEOUT_SECONDS)
            assert messages, f"{unread_count} records could not be read"
            unread_count -= len(messages)
            for message in messages:
                is_delivered[int(message.key())] = 1
    assert is_delivered.count(1) == row_count
