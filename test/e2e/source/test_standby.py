"""Leadership of one slot: a standby waits and takes over, and the leader needs both of its connections."""

import signal

import pytest

from harness.wait import wait_until
from harness.writers import Writers

LOCK_HOLDER_QUERY = """SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted
                       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def get_backend_pids(pipeline):
    """Returns the pids of the leader's lock connection and stream connection."""
    return {"lock": pipeline.database.value(LOCK_HOLDER_QUERY), "stream": pipeline.slot.get("active_pid")}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_standby_takes_over(pipeline, signal_number):
    leader = pipeline.start()
    standby = pipeline.launch("run")
    standby.wait_for_message("standby: ")
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(30)
        assert standby.get_messages("streaming") == []
        leader.send(signal_number).wait()
        standby.wait_until_streaming()
        writers.wait_for_commits(30)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=signal_number == signal.SIGKILL)
    assert len(standby.get_messages("standby: ")) == 1


def test_standby_stops_on_a_signal(pipeline):
    pipeline.start()
    standby = pipeline.launch("run")
    standby.wait_for_message("standby: ")
    assert standby.stop().get_messages("streaming") == []


def test_relay_waits_while_another_program_holds_the_slot(pipeline, cleanup):
    pipeline.create_slot()
    holder = cleanup.enter_context(pipeline.slot.hold_with_pg_recvlogical())
    pid = pipeline.slot.get("active_pid")

    relay = pipeline.launch("run")
    message = relay.wait_for_message("standby: ")
    assert "pg_recvlogical" in message
    assert str(pid) in message

    holder.kill()
    relay.wait_until_streaming()
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


@pytest.mark.parametrize("terminated_connection", ["lock", "stream"])
def test_losing_either_connection_ends_the_term(pipeline, terminated_connection):
    relay = pipeline.start()
    pipeline.deliver()
    old_pids = get_backend_pids(pipeline)
    assert old_pids["lock"] != old_pids["stream"]

    pipeline.sql(f"SELECT pg_terminate_backend({old_pids[terminated_connection]})")
    relay.wait_for_message("waiting: ")
    relay.wait_until_streaming(count=2)
    assert set(get_backend_pids(pipeline).values()).isdisjoint(old_pids.values())
    pipeline.deliver()
    pipeline.verify()
    assert relay.get_errors() == []


def test_lock_connection_is_pinged_while_streaming(pipeline):
    pipeline.start()
    pids = get_backend_pids(pipeline)
    last_ping_query = f"SELECT state_change FROM pg_stat_activity WHERE pid = {pids['lock']}"
    first_time = pipeline.database.value(last_ping_query)
    wait_until("a ping on the lock connection", lambda: pipeline.database.value(last_ping_query) > first_time)
    assert get_backend_pids(pipeline) == pids


def test_leader_with_one_wal_sender_reports_the_shortage_until_the_limit_is_raised(private_pipeline):
    pipeline = private_pipeline
    pipeline.database.server.restart(max_wal_senders=1)
    pipeline.insert(10)
    relay = pipeline.launch("run")
    message = relay.wait_for_message("waiting: ")
    assert "the leader requires a second replication connection" in message
    assert "raise max_wal_senders" in message
    assert relay.get_messages("streaming from slot") == []
    pipeline.database.server.restart(max_wal_senders=2)
    pipeline.deliver()
    pipeline.verify()


def test_standby_that_occupies_the_last_wal_sender_takes_over(private_pipeline):
    pipeline = private_pipeline
    pipeline.database.server.restart(max_wal_senders=2)
    flags = ["--retry-min", "1ms", "--retry-max", "1ms"]  # Shorter than a takeover.
    # The open transaction delays slot creation, so that the standby connects before the leader starts its stream.
    with pipeline.database.connect() as application, application.transaction():
        application.execute("INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'late')")
        leader = pipeline.launch("run", *flags)
        wait_until("slot creation to begin", pipeline.database.list_slots)
        standby = pipeline.launch("run", *flags)
        standby.wait_for_message("standby: ")
    wait_until(
        "the leader to report the shortage",
        lambda: any("second replication connection" in message for message in leader.get_messages("waiting: ")),
    )
    standby.wait_until_streaming()
    pipeline.deliver()
    pipeline.verify()
