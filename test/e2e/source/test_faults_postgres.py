"""PostgreSQL crashes, restarts or terminates a session during delivery, or delays the first start."""

import pytest

from harness.postgres import FAST, IMMEDIATE, SMART, Postgres
from harness.slot import Slot
from harness.wait import wait_until
from harness.writers import Writers

SHUTDOWN_TIMEOUT_SECONDS = 30  # A shutdown that the relay blocks would never finish.

INTERRUPTIONS = {
    "crash": lambda pipeline: pipeline.database.server.restart(IMMEDIATE),
    "restart": lambda pipeline: pipeline.database.server.restart(FAST),
    "walsender terminated": lambda pipeline: pipeline.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication"),
}
with_each_interruption = pytest.mark.parametrize("interrupt", INTERRUPTIONS.values(), ids=INTERRUPTIONS)


@pytest.mark.slow
@pytest.mark.all_postgres_versions
@with_each_interruption
def test_repeated_interruptions_under_load_lose_nothing(private_pipeline, mode, interrupt):
    pipeline = private_pipeline
    relay = pipeline.start(*mode.flags)
    with Writers(pipeline.database) as writers:
        for round_index in range(5):
            writers.wait_for_commits(1 + round_index * 37)
            interrupt(pipeline)
            relay.wait_until_streaming(count=round_index + 2)
    pipeline.deliver()
    mode.verify(pipeline)
    assert relay.get_errors() == []


@pytest.mark.slow
@with_each_interruption
@pytest.mark.parametrize("phase", ["backfill", "transaction"])
def test_interruption_during_a_large_read_loses_nothing(private_pipeline, phase, interrupt):
    pipeline = private_pipeline
    if phase == "transaction":
        pipeline.create_slot()
    pipeline.insert(400, payload="to_jsonb(repeat('x', 100000))")  # Larger than the socket buffers.
    with pipeline.throttle_connection():
        relay = pipeline.launch("run")
        wait_until("the first records", pipeline.read_records)
        if interrupt is INTERRUPTIONS["restart"]:
            pipeline.database.server.process.send_signal(FAST)  # The server exits only after sending the rest.
        else:
            interrupt(pipeline)
    if interrupt is INTERRUPTIONS["restart"]:
        interrupt(pipeline)
    relay.wait_for_message("resumed")
    pipeline.deliver()
    pipeline.verify(duplicates=True)
    assert relay.get_errors() == []


@pytest.mark.slow
@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("shutdown_mode", [FAST, SMART], ids=["fast", "smart"])
@pytest.mark.parametrize("phase", ["backfill", "stream"])
def test_blocked_leader_at_its_memory_limit_and_a_standby_do_not_prevent_shutdown(
    private_pipeline, kafka, phase, shutdown_mode
):
    pipeline = private_pipeline
    if phase == "stream":
        pipeline.create_slot()
    pipeline.insert(400, aggregate_type="'invoice'", payload="to_jsonb(repeat('x', 100000))")
    flags = ["-X", "allow.auto.create.topics=false"]
    pipeline.launch("run", *flags).wait_for_message("blocked: ")
    pipeline.launch("run", *flags).wait_for_message("standby: ")
    pipeline.database.server.stop(shutdown_mode, SHUTDOWN_TIMEOUT_SECONDS)
    pipeline.database.server.start()
    kafka.create_topic(pipeline.topic("invoice"))
    pipeline.deliver()
    pipeline.verify(duplicates=phase == "backfill")  # A second backfill overlaps the stream.


def test_first_start_waits_for_a_second_free_slot(new_pipeline, cleanup):
    pipeline = new_pipeline(postgres=cleanup.enter_context(Postgres(max_replication_slots=2)))
    other_slot = Slot(pipeline.database, "other")
    other_slot.create()
    pipeline.insert(10)
    relay = pipeline.launch("run")
    assert "max_replication_slots" in relay.wait_for_message("blocked: ")
    assert pipeline.database.list_slots() == ["other"]
    assert pipeline.read_records() == []
    other_slot.drop()
    relay.wait_until_streaming()
    pipeline.deliver()
    pipeline.verify()


@pytest.mark.parametrize(
    "wait_seconds", [0, pytest.param(20, marks=pytest.mark.slow)], ids=["briefly", "for longer than any timeout"]
)
def test_first_start_waits_behind_an_open_transaction(pipeline, wait_seconds):
    with pipeline.database.connect() as application, application.transaction():
        application.execute("INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'late')")
        relay = pipeline.launch("run")
        assert f"process {application.info.backend_pid} " in relay.wait_for_message("waiting: ")
        pipeline.insert(10)
        long_wait_query = (
            f"SELECT 1 FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '{wait_seconds} s'"
        )
        wait_until("the lock wait to reach its duration", lambda: pipeline.sql(long_wait_query))
    relay.wait_until_streaming()
    pipeline.deliver()
    pipeline.verify()
    assert len(relay.get_messages("waiting: ")) == 1
