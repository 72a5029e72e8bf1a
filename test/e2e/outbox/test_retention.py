"""--retain removes old rows, and only those that are known to be delivered."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS, use_minimal_role
from harness.delivery_checker import compare_records
from harness.marks import MARK_FLAGS, ONE_DAY_AGO, add_mark_columns, select_ids, wait_for_ids
from harness.wait import wait_until
from harness.writers import Writers

RETENTION_FLAGS = ("--retain", "10s")  # A short age makes passes frequent. The tests set their rows' created_at.
ONE_HOUR_AHEAD = "now() + interval '1 hour'"


def get_ids_after_delete_pass(pipeline, table="outbox"):
    """Inserts an expired probe row, waits until it is delivered and deleted, and returns the remaining ids."""
    pipeline.insert(1, table, created_at=ONE_DAY_AGO, aggregate_id="'probe'")
    wait_for_ids(pipeline, [], "aggregate_id = 'probe'", table)
    return select_ids(pipeline, table=table)


def test_old_rows_are_deleted_in_batches_and_recent_rows_are_kept(pipeline):
    pipeline.insert(20_000, created_at=f"CASE WHEN n % 5000 = 0 THEN {ONE_HOUR_AHEAD} ELSE {ONE_DAY_AGO} END")
    pipeline.insert(1, created_at="NULL")
    relay = pipeline.start(*RETENTION_FLAGS)
    relay.wait_for_message("clean-up: deleted 19996 rows")
    assert select_ids(pipeline) == [5000, 10000, 15000, 20000, 20001]
    assert len(pipeline.get_delivered_ids()) == 20_001


def test_expired_rows_are_kept_while_kafka_is_down(pipeline):
    relay = pipeline.start("--retain", "100ms")
    assert get_ids_after_delete_pass(pipeline) == []
    with pipeline.kafka.suspend_process():
        pipeline.insert(5, created_at=ONE_DAY_AGO)
        relay.wait_for_message("waiting: ")  # This takes as long as ten delete passes.
        assert select_ids(pipeline) == [2, 3, 4, 5, 6]
    wait_for_ids(pipeline, [])
    assert sorted(set(pipeline.get_delivered_ids())) == [1, 2, 3, 4, 5, 6]


def test_old_row_that_commits_after_the_watermark_is_kept(pipeline):
    """A table lock suspends the delete pass at its first statement, while the row commits and Kafka is down."""
    relay = pipeline.start(*RETENTION_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == []
    lock_wait_query = "SELECT FROM pg_locks WHERE relation = 'outbox'::regclass AND NOT granted"
    with pipeline.database.connect() as late_writer:
        late_writer.execute(f"BEGIN; INSERT INTO outbox (aggregate_type, created_at) VALUES ('order', {ONE_DAY_AGO})")
        late_writer.execute("LOCK outbox")
        wait_until("a delete pass to wait for the lock", lambda: pipeline.sql(lock_wait_query))
        with pipeline.kafka.suspend_process():
            late_writer.execute("COMMIT")
            relay.wait_for_message("waiting: Kafka")
            assert select_ids(pipeline) == [2]
    wait_for_ids(pipeline, [])
    assert 2 in pipeline.get_delivered_ids()


def test_dead_lettered_rows_are_kept_until_they_are_delivered(pipeline, dead_letters):
    pipeline.start(*RETENTION_FLAGS, *DEAD_LETTER_FLAGS)
    pipeline.insert(
        3, aggregate_type="CASE WHEN n > 1 THEN 'order' END", aggregate_id="'blocked'", created_at=ONE_DAY_AGO
    )
    assert get_ids_after_delete_pass(pipeline) == [1, 2, 3]
    dead_letters.fix_rows()
    dead_letters.command("retry", "--all")
    wait_for_ids(pipeline, [])


def test_no_row_is_deleted_while_blocked(pipeline):
    pipeline.create_slot()
    pipeline.insert(2, aggregate_type="CASE WHEN n = 1 THEN 'order' END", created_at=ONE_DAY_AGO)
    relay = pipeline.start(*RETENTION_FLAGS)
    relay.wait_for_message("blocked: ")
    for _ in range(3):
        pipeline.slot.wait_for_status_update()
    assert select_ids(pipeline) == [1, 2]
    pipeline.launch("dead-letters park", "2").expect_exit(0)
    wait_for_ids(pipeline, [2])


def test_with_marks_only_marked_rows_are_deleted(pipeline):
    add_mark_columns(pipeline)
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    pipeline.create_slot()
    pipeline.start(*RETENTION_FLAGS, *MARK_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == [1, 2]


@pytest.mark.all_postgres_versions
@pytest.mark.postgres_from(15)
def test_with_marks_only_rows_excluded_by_the_row_filter_are_kept(pipeline):
    add_mark_columns(pipeline)
    pipeline.sql(
        "CREATE PUBLICATION walrelay FOR TABLE outbox WHERE (aggregate_id <> 'key-1') WITH (publish = 'insert')"
    )
    pipeline.create_slot()
    pipeline.start(*RETENTION_FLAGS, *MARK_FLAGS)
    pipeline.insert(6, created_at=ONE_DAY_AGO)
    assert get_ids_after_delete_pass(pipeline) == [1, 6]


def format_window(start_hours, end_hours):
    now = datetime.now(UTC)
    return "-".join(f"{now + timedelta(hours=hours):%H:%M}" for hours in (start_hours, end_hours))


def test_rows_are_deleted_only_inside_the_window(pipeline):
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    relay = pipeline.start(*RETENTION_FLAGS, "--retain-window", format_window(1, -1))
    for _ in range(3):
        pipeline.sql("CREATE TEMP TABLE advances_the_slot ()")
        pipeline.slot.wait_until_confirmed()
    relay.stop()
    assert select_ids(pipeline) == [1, 2]
    pipeline.start(*RETENTION_FLAGS, "--retain-window", format_window(-1, 1))
    wait_for_ids(pipeline, [])


def test_archive_table_receives_every_column(pipeline):
    pipeline.sql("ALTER TABLE outbox ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED")
    pipeline.insert(3, created_at=ONE_DAY_AGO)
    rows = pipeline.sql("SELECT * FROM outbox ORDER BY id")
    flags = (*RETENTION_FLAGS, "--archive-table", "history")
    relay = pipeline.launch("run", *flags)
    pipeline.execute_hint_sql(relay.wait_for_message("blocked: the archive table history does not exist"))
    relay.wait_for_message("clean-up: archived 3 rows")
    assert (select_ids(pipeline), pipeline.sql("SELECT * FROM history ORDER BY id")) == ([], rows)

    pipeline.sql("ALTER TABLE outbox ADD note text")
    pipeline.insert(1, created_at=ONE_DAY_AGO, note="'would be lost'")
    relay.wait_for_message('clean-up: cannot clean up the outbox: column "note" of relation "history" does not exist')
    assert select_ids(pipeline) == [4]


def create_partitioned_outbox(pipeline):
    pipeline.create_table("daily", "PARTITION BY RANGE (created_at)")
    pipeline.sql("CREATE TABLE default_partition PARTITION OF daily DEFAULT")
    for name, days in {"older": (-11, -9), "old": (-9, -7), "current": (-0.5, 1)}.items():
        start, end = (datetime.now(UTC) + timedelta(days=day) for day in days)
        pipeline.sql(f"CREATE TABLE {name} PARTITION OF daily FOR VALUES FROM ('{start}') TO ('{end}')")
    return "--table", "daily"


def list_partitions(pipeline):
    return pipeline.database.column("SELECT relname::text FROM pg_class WHERE relispartition ORDER BY 1")


def test_expired_partition_is_dropped_unless_locked_or_it_has_a_dead_lettered_row(pipeline):
    flags = create_partitioned_outbox(pipeline)
    pipeline.create_slot(*flags)
    pipeline.insert(2, "daily", created_at="now() - interval '10 days'")
    pipeline.insert(2, "daily", created_at="now() - interval '8 days'", aggregate_type="CASE n WHEN 1 THEN 'order' END")
    pipeline.insert(1, "daily", created_at="now() - interval '30 min'")
    with pipeline.database.connect() as reader, reader.transaction():
        reader.execute("SELECT FROM daily")
        relay = pipeline.start(*RETENTION_FLAGS, *DEAD_LETTER_FLAGS, *flags)
        assert get_ids_after_delete_pass(pipeline, "daily") == [1, 2, 3, 4, 5]
        assert list_partitions(pipeline) == ["current", "default_partition", "old", "older"]
    relay.wait_for_message("clean-up: deleted 1 rows and dropped 1 partitions")
    assert (list_partitions(pipeline), select_ids(pipeline, table="daily")) == (
        ["current", "default_partition", "old"],
        [4, 5],
    )
    pipeline.insert(1, "daily")
    pipeline.slot.wait_until_confirmed()
    assert relay.stop().get_errors() == []


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--time-column", "inserted_at"], "has no inserted_at column, so its rows have no age"),
        (["--time-column", "type"], "The rows' age needs a timestamp column"),
        (["--archive-table", "outbox"], "so archived rows could be sent again"),
    ],
)
def test_invalid_retention_setup_blocks_before_any_event_is_sent(pipeline, flags, expected_message):
    assert expected_message in pipeline.launch("run", *RETENTION_FLAGS, *flags).wait_for_message("blocked: ")
    assert pipeline.database.list_slots() == []


def test_missing_delete_privilege_is_reported(pipeline):
    pipeline.create_slot()
    use_minimal_role(pipeline)
    relay = pipeline.launch("run", *RETENTION_FLAGS)
    pipeline.execute_hint_sql(relay.wait_for_message("blocked: cannot clean up the outbox: permission denied"))
    assert get_ids_after_delete_pass(pipeline) == []


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), MARK_FLAGS], ids=["plain", "marks"])
def test_every_removed_row_was_delivered_despite_kills_and_outages(pipeline, flags):
    add_mark_columns(pipeline)
    pipeline.sql("CREATE TABLE history (LIKE outbox)")
    flags = ("--retain", "1ms", "--archive-table", "history", *flags)
    pipeline.create_slot()
    rng = random.Random(11)
    with Writers(pipeline.database) as writers:
        for iteration in range(12):
            relay = pipeline.start(*flags)
            writers.wait_for_commits(rng.randrange(100, 600))
            delivered = set(pipeline.get_delivered_ids())
            if iteration % 3 == 0:
                with pipeline.kafka.suspend_process():
                    last_id = pipeline.database.value("SELECT last_value FROM event_ids")
                    relay.wait_for_message("waiting: ")
                    relay.kill()
                    assert select_ids(pipeline, f"id > {last_id}", "history") == []
            relay.kill()
            removed = set(select_ids(pipeline, table="history"))
            assert removed <= delivered | set(pipeline.get_delivered_ids())
    assert removed
    pipeline.start(*flags)
    wait_for_ids(pipeline, [])
    compare_records(pipeline.get_committed_events("history"), pipeline.read_records()).assert_valid(duplicates=True)
