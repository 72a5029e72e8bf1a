"""Relays that are killed, suspended, or started concurrently."""

import itertools
import re
import signal

import pytest

from harness.fault_filters import MessageTrigger
from harness.wait import wait_until
from harness.writers import Writers

FIRST_START_STEPS = {
    "publication": b"CREATE PUBLICATION",
    "staging slot": b"CREATE_REPLICATION_SLOT",
    "snapshot": b"TO STDOUT",
    "slot": b"pg_copy_logical_replication_slot",
    "comment": b"QCOMMENT ON PUBLICATION",
    "staging slot dropped": b"pg_drop_replication_slot",
}


def kill_first_start(pipeline, matches):
    """Kills a first start under load after the statement that `matches`. Asserts that the next start completes."""
    trigger = MessageTrigger(matches)
    pipeline.insert(100)
    pipeline.intercept(to_server=trigger)
    with Writers(pipeline.database, count=2) as writers:
        relay = pipeline.launch("run")
        statement = trigger.wait()
        relay.kill()
        writers.wait_for_commits(5)
        pipeline.connect_directly()
        successor = pipeline.start()
        writers.wait_for_commits(5)
    pipeline.slot.wait_until_confirmed()
    assert successor.stop().get_errors() == []
    pipeline.verify(duplicates=True)
    assert pipeline.database.list_slots() == [pipeline.slot.name]
    assert "unfinished" not in pipeline.database.value("SELECT obj_description(oid) FROM pg_publication")
    return statement


@pytest.mark.parametrize("step", FIRST_START_STEPS.values(), ids=FIRST_START_STEPS)
def test_bootstrap_completes_after_kill_at_each_step(pipeline, step):
    kill_first_start(pipeline, lambda message: step in message)


def create_statement_matcher(number):
    counter = itertools.count(1)
    return lambda message: next(counter) == number or b"START_REPLICATION" in message


@pytest.mark.slow
def test_bootstrap_completes_after_kill_at_each_statement(new_pipeline):
    for number in itertools.count(1):
        pipeline = new_pipeline()
        if b"START_REPLICATION" in kill_first_start(pipeline, create_statement_matcher(number)):
            break
        pipeline.slot.drop()
    assert number > len(FIRST_START_STEPS)


@pytest.mark.parametrize(
    "is_stopping", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["running", "stopping"]
)
def test_kill_inside_a_transaction_loses_no_event(pipeline, mode, is_stopping):
    pipeline.create_slot()
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.start(*mode.flags)
        wait_until("the first records of the transaction", pipeline.read_records)
        if is_stopping:
            relay.send(signal.SIGTERM).wait_for_message("stopping")
        relay.kill()
    assert pipeline.slot.count_unconfirmed_events() == 10_000
    pipeline.catch_up(*mode.flags)
    assert pipeline.slot.count_unconfirmed_events() == 0
    pipeline.start(*mode.flags)  # verify waits for the slot to reach the end of the WAL, which autovacuum can move.
    mode.verify(pipeline)


@pytest.mark.parametrize("step", [b"c", b"Q.*pg_replication_slot_advance"], ids=["stream ended", "position saved"])
def test_kill_at_the_end_of_a_stop_loses_no_event(pipeline, step):
    trigger = MessageTrigger(lambda message: bool(re.match(step, message)))
    pipeline.intercept(to_server=trigger)
    with Writers(pipeline.database) as writers:
        relay = pipeline.start()
        writers.wait_for_commits(30)
        relay.send(signal.SIGTERM)
        trigger.wait()
        relay.kill()
    pipeline.connect_directly()
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


def test_two_relays_started_together_bootstrap_once(pipeline, mode):
    pipeline.insert(1000)
    with Writers(pipeline.database) as writers:
        relays = [pipeline.launch("run", *mode.flags) for _ in range(2)]
        [leader] = wait_until("a leader", lambda: [relay for relay in relays if relay.get_messages("streaming")])
        [standby] = [relay for relay in relays if relay is not leader]
        standby.wait_for_message("standby: ")
        writers.wait_for_commits(30)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()
    assert pipeline.database.list_slots() == [pipeline.slot.name]
    assert standby.get_messages("backfill") == standby.get_errors() == leader.get_errors() == []


@pytest.mark.parametrize(
    "is_terminated", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["terminated", "timed out"]
)
def test_suspended_leader_resumes_after_standby_took_over(pipeline, mode, is_terminated):
    leader = pipeline.start(*mode.flags)
    standby = pipeline.launch("run", *mode.flags)
    standby.wait_for_message("standby: ")
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(30)
        with leader.suspend_process():
            writers.wait_for_commits(30)  # These wait in the leader's socket buffer.
            if is_terminated:
                pipeline.slot.get("pg_terminate_backend(active_pid)")
            standby.wait_until_streaming()
            writers.wait_for_commits(30)
        leader.wait_for_message("standby: ")
        standby.stop()
        leader.wait_until_streaming(count=2)
        writers.wait_for_commits(30)
    pipeline.slot.wait_until_confirmed()
    mode.verify(pipeline)
    assert leader.get_errors() == []


def test_rollout_that_adds_a_table_hands_over_to_the_new_relay(pipeline, mode):
    pipeline.create_table("second_outbox")
    old_relay = pipeline.start(*mode.flags)
    new_relay = pipeline.launch("run", "--table", "outbox", "--table", "second_outbox", *mode.flags)
    new_relay.wait_for_message("standby: ")
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(30)
        pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE second_outbox")
        pipeline.insert(10, "second_outbox", aggregate_id="'second'")
        assert "second_outbox" in old_relay.wait_for_message("blocked: ")
        new_relay.wait_until_streaming()
        old_relay.stop()
        writers.wait_for_commits(30)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify("outbox", "second_outbox")
    assert new_relay.get_errors() == []
