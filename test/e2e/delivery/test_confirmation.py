"""Which positions may be confirmed. `make mutants` checks that each test detects the loss it guards against."""

import pytest

from harness.pipeline import Pipeline
from harness.relay import Relay
from harness.wait import wait_until

INSERT_SQL = "INSERT INTO outbox (aggregate_type, aggregate_id, payload) VALUES (%s, 'key', '{}')"


def kill_after_confirmation_opportunity(pipeline: Pipeline, relay: Relay) -> None:
    target_lsn = pipeline.database.get_wal_position()
    wait_until("the relay to read everything", lambda: pipeline.slot.get(f"write_lsn - '0/0' >= {target_lsn}"))
    for _ in range(2):  # A position is confirmed only after a later publication check.
        pipeline.slot.wait_for_status_update()
    relay.kill()
    pipeline.slot.wait_until_released()


def write_unrelated_wal(pipeline: Pipeline) -> None:
    """Writes WAL that the relay sees only through a keepalive."""
    pipeline.sql("CREATE TABLE unrelated ()")


def commit_overlapping_transactions(pipeline: Pipeline, *routes: str) -> bool:
    """Commits an event for each of two `routes`. Returns whether the two commit records are adjacent."""
    with pipeline.database.connect() as first, pipeline.database.connect() as second:
        for connection, route in zip((first, second), routes, strict=True):
            connection.execute("BEGIN")
            connection.execute(INSERT_SQL, [route])
        first.execute("COMMIT")
        second.execute("COMMIT")
    earlier, later = pipeline.database.column(
        """SELECT data FROM pg_logical_slot_peek_binary_changes(
               %s, NULL, NULL, 'proto_version', '1', 'publication_names', 'walrelay')
           WHERE get_byte(data, 0) = ascii('C')""",
        pipeline.slot.name,
    )[-2:]
    commit_lsn, end_lsn = slice(2, 10), slice(10, 18)
    return earlier[end_lsn] == later[commit_lsn]


@pytest.mark.parametrize("checkpoint", ["kafka", "none"])
def test_kill_before_delivery_report_loses_no_event(pipeline, checkpoint):
    pipeline.options["--checkpoint"] = checkpoint
    relay = pipeline.start()
    pipeline.insert()
    pipeline.slot.wait_until_confirmed()  # Caches the topic metadata, so later events reach the producer.
    with pipeline.kafka.suspend_process():
        pipeline.insert(20)
        kill_after_confirmation_opportunity(pipeline, relay)
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


@pytest.mark.parametrize("checkpoint", ["kafka", "none"])
def test_keepalive_does_not_confirm_earlier_events(pipeline, checkpoint):
    pipeline.options["--checkpoint"] = checkpoint
    relay = pipeline.start()
    with pipeline.kafka.suspend_process():
        pipeline.insert(20)
        write_unrelated_wal(pipeline)
        kill_after_confirmation_opportunity(pipeline, relay)
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


def test_commit_that_starts_at_confirmed_lsn_is_not_skipped(pipeline):
    pipeline.options["--checkpoint"] = "none"  # The test advances the slot, and only the slot may decide the start.
    pipeline.create_slot()
    illegal_route = "not a topic"

    def write_adjacent_commits() -> bool:
        pipeline.sql("DELETE FROM outbox")
        pipeline.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_flush_lsn())", pipeline.slot.name)
        return commit_overlapping_transactions(pipeline, "order", illegal_route)

    wait_until("two adjacent commit records", write_adjacent_commits)
    assert "event " in pipeline.expect_blocked()
    assert len(pipeline.read_records()) == 1
    pipeline.options["--topic"] = pipeline.topic()
    pipeline.catch_up()
    pipeline.verify()
