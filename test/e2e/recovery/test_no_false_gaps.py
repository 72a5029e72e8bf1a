"""Routine operations are not gaps: the relay neither blocks nor sends table rows again."""

import time

import pytest

from harness.endpoint import Endpoint
from harness.postgres import FAST, IMMEDIATE
from harness.replica import Replica
from harness.wait import wait_until

ROUTINE_STATEMENTS = [
    "VACUUM FULL outbox",
    "VACUUM FULL",
    "VACUUM FREEZE",
    "CREATE INDEX outbox_by_key ON outbox (aggregate_id)",
    "CLUSTER outbox USING outbox_by_key",
    "ALTER TABLE outbox ADD note text DEFAULT random()::text",
    "ALTER TABLE outbox ALTER type TYPE varchar(50)",
    "ALTER TABLE outbox DROP note",
    "ALTER TABLE outbox RENAME TO renamed; ALTER TABLE renamed RENAME TO outbox",
    "CREATE TABLE other (id int); ALTER PUBLICATION walrelay ADD TABLE other; DROP TABLE other",
    "ALTER PUBLICATION walrelay SET TABLE outbox",
    "BEGIN; ALTER PUBLICATION walrelay DROP TABLE outbox; ROLLBACK",
]


def assert_no_gap(endpoint):
    status = endpoint.wait_for_state("relaying")
    assert (status["gaps"], endpoint.relay.get_errors()) == (0, [])


def test_maintenance_and_ddl_while_the_relay_is_down(pipeline):
    pipeline.insert(10)
    pipeline.catch_up()
    for statement in ROUTINE_STATEMENTS:
        pipeline.insert()
        pipeline.sql(statement)
    assert pipeline.catch_up().get_errors() == []
    pipeline.verify()


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_maintenance_and_ddl_while_the_relay_streams(pipeline):
    endpoint = Endpoint(pipeline)
    endpoint.relay.wait_until_streaming()
    for statement in ROUTINE_STATEMENTS:
        pipeline.sql(statement)
        pipeline.deliver()
    assert_no_gap(endpoint)
    pipeline.verify()


def test_added_table(pipeline):
    pipeline.insert(10)
    pipeline.catch_up()
    pipeline.create_table("second_outbox")
    pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE second_outbox")
    for _ in range(2):
        pipeline.insert(10, "second_outbox")
        assert pipeline.catch_up("--table", "outbox", "--table", "second_outbox").get_errors() == []
    pipeline.verify("outbox", "second_outbox")


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize(
    "stop_signal", [IMMEDIATE, pytest.param(FAST, marks=pytest.mark.slow)], ids=["crash", "restart"]
)
def test_server_restart_that_rewinds_the_slot(private_pipeline, mode, stop_signal):
    """PostgreSQL saves a slot's position lazily, so the slot can restart before the checkpoint."""
    pipeline = private_pipeline
    relay = pipeline.start(*mode.flags)
    for _ in range(2):
        pipeline.deliver()
    relay.kill()
    pipeline.insert(10)
    pipeline.database.server.restart(stop_signal)
    pipeline.insert(10)
    assert pipeline.catch_up(*mode.flags).get_errors() == []
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    pipeline.verify()


@pytest.mark.slow
@pytest.mark.all_postgres_versions
@pytest.mark.postgres_from(17)
@pytest.mark.parametrize("stop_signal", [FAST, IMMEDIATE], ids=["switchover", "failover"])
def test_promotion_with_a_synchronized_slot(private_pipeline, cleanup, stop_signal):
    pipeline = private_pipeline
    replica = cleanup.enter_context(Replica(pipeline.database.server))
    pipeline.options["--database"] = replica.get_multi_host_uri(pipeline.database.name)
    endpoint = Endpoint(pipeline)
    endpoint.relay.wait_until_streaming()
    replica.synchronize_slot(pipeline.slot)
    pipeline.deliver()
    replica.catch_up()
    replica.primary.stop(stop_signal)
    replica.fail_over(pipeline.database)
    pipeline.deliver()
    assert_no_gap(endpoint)
    pipeline.verify()


@pytest.mark.slow
def test_idle_outbox_in_a_busy_database(pipeline):
    """The slot keeps advancing, and the WAL of the last event's commit is no longer retained."""
    endpoint = Endpoint(pipeline)
    endpoint.relay.wait_until_streaming()
    pipeline.deliver()
    last_event_lsn = pipeline.database.get_wal_position()
    start_time = time.monotonic()

    def write_wal_and_check_slot():
        pipeline.database.write_unrelated_wal(1)
        pipeline.sql("CHECKPOINT")
        pipeline.slot.wait_until_confirmed()
        return pipeline.slot.get(f"restart_lsn - '0/0' > {last_event_lsn}") and time.monotonic() > start_time + 15

    wait_until("restart_lsn to pass the last event", write_wal_and_check_slot)
    assert_no_gap(endpoint)
    endpoint.relay.kill()
    pipeline.insert(10)
    assert pipeline.catch_up().get_errors() == []
    pipeline.verify()


def test_deleted_checkpoint_topic_is_reported_and_later_gaps_are_detected(pipeline, kafka):
    pipeline.insert(10)
    pipeline.catch_up()
    kafka.delete_topic(pipeline.get_checkpoint_topic())
    pipeline.insert(10)
    assert any("no checkpoint" in message for message in pipeline.catch_up().get_messages())
    assert kafka.get_topic_config(pipeline.get_checkpoint_topic(), "cleanup.policy") == "compact"
    pipeline.verify()
    pipeline.insert(10)
    pipeline.slot.advance()
    assert "walrelay slot recover" in pipeline.expect_blocked()


def test_checkpoint_none_creates_no_topic(pipeline, kafka):
    for _ in range(2):
        pipeline.insert(10)
        pipeline.catch_up("--checkpoint", "none")
    assert kafka.list_partitions(pipeline.get_checkpoint_topic()) == []
    pipeline.verify()
