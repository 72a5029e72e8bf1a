"""After a kill, the checkpoint limits the repeated events, and an unfinished recovery never hides its gap."""

import itertools

import pytest

from harness.fault_filters import MessageTrigger
from harness.proxy import Throttle
from harness.relay import EXIT_BLOCKED
from harness.wait import wait_until

PAYLOAD = "to_jsonb(repeat('x', 300))"
MIN_BYTES_PER_EVENT = 350  # On the connection to PostgreSQL.


def kill_during_delivery(pipeline, command, max_events_per_second, min_record_count):
    pipeline.intercept(Throttle(bytes_per_second=max_events_per_second * MIN_BYTES_PER_EVENT))
    relay = pipeline.launch(command)
    wait_until("the first records", lambda: pipeline.count_records() >= min_record_count)
    relay.kill()
    pipeline.connect_directly()
    return relay


def count_duplicates(pipeline):
    return pipeline.count_records() - pipeline.database.value("SELECT count(*) FROM outbox")


@pytest.mark.parametrize(
    "killed_command",
    ["slot recover", pytest.param("run --on-gap recover", marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("next_command", ["run", pytest.param("slot recover", marks=pytest.mark.slow)])
def test_killed_recovery_is_resumed(pipeline, killed_command, next_command):
    pipeline.catch_up()
    pipeline.insert(3000, payload=PAYLOAD)
    pipeline.slot.drop()
    kill_during_delivery(pipeline, killed_command, max_events_per_second=600, min_record_count=600)
    record_count_at_kill = pipeline.count_records()
    assert record_count_at_kill < 3000
    pipeline.insert(10)
    if next_command == "slot recover":
        pipeline.recover()
    pipeline.catch_up()
    pipeline.verify(duplicates=True)
    assert count_duplicates(pipeline) < record_count_at_kill


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_kill_during_batches_repeats_about_a_second_of_events(private_pipeline):
    pipeline = private_pipeline
    pipeline.create_slot()
    for _ in range(200):
        pipeline.insert(200, payload=PAYLOAD)
    pipeline.database.write_unrelated_wal(48)
    relay = kill_during_delivery(pipeline, "run", max_events_per_second=6000, min_record_count=24_000)
    assert relay.get_messages("reading a backlog")
    assert not relay.get_messages("batches end")
    pipeline.catch_up()
    pipeline.verify(duplicates=True)
    assert count_duplicates(pipeline) <= 6000


def kill_recovery_after_statement(pipeline, statement_number):
    """Returns False if `slot recover` finishes before it has sent that many statements."""
    statement_numbers = itertools.count(1)
    trigger = MessageTrigger(lambda message: message[:1] in b"QS" and next(statement_numbers) == statement_number)
    pipeline.intercept(to_server=trigger)
    recovery = pipeline.launch("slot recover")
    wait_until("the statement or the exit", lambda: trigger.last or recovery.exit_code is not None)
    recovery.kill()
    pipeline.connect_directly()
    pipeline.database.terminate_connections()
    return trigger.last is not None


@pytest.mark.slow
def test_kill_after_any_statement_of_a_recovery_leaves_the_gap_blocking_or_repaired(pipeline):
    pipeline.catch_up()
    for statement_number in itertools.count(1):
        pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
        pipeline.insert(5)
        pipeline.slot.drop()
        was_killed = kill_recovery_after_statement(pipeline, statement_number)
        pipeline.insert(5)
        if pipeline.launch("run --until-caught-up").wait().exit_code == EXIT_BLOCKED:
            pipeline.recover()
            pipeline.catch_up()
        pipeline.verify(duplicates=True)
        assert pipeline.database.list_slots() == [pipeline.slot.name]
        if not was_killed:
            break
    assert statement_number > 5
