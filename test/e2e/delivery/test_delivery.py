"""No lost or phantom events, commit order, and a slot that advances only after Kafka has acknowledged."""

import pytest

from harness.postgres import FAST, IMMEDIATE
from harness.relay import is_sanitized
from harness.wait import wait_until
from harness.writers import Writers

# The large transaction is 80 MB, ten times the memory limit for pending events.
LARGE_TRANSACTION_ROWS = 800
LARGE_ROW_PAYLOAD = "to_jsonb(repeat('x', 100000))"
MAX_PEAK_MEMORY_MEGABYTES = 64


@pytest.mark.parametrize("kill_count", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_under_load_cause_no_loss_or_reordering(pipeline, kill_count):
    with Writers(pipeline.database) as writers:
        for number in range(kill_count):
            relay = pipeline.start()
            writers.wait_for_commits(1 + number * 37 % 120)  # Varies the kill point between confirmations.
            relay.kill()
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


def test_events_are_in_commit_order_not_insert_order(pipeline):
    pipeline.create_slot()
    with pipeline.database.connect() as connection, connection.transaction():
        connection.execute("INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'one key')")
        pipeline.insert(aggregate_id="'one key'")
        pipeline.catch_up()
    pipeline.catch_up()
    assert [record.id for record in pipeline.read_records()] == ["2", "1"]


def test_until_caught_up_exits_while_writers_continue(pipeline):
    pipeline.create_slot()
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(50)
        initial_ids = {event.id for event in pipeline.get_committed_events()}
        pipeline.catch_up()
        assert initial_ids <= {record.id for record in pipeline.read_records()}
    pipeline.catch_up()
    pipeline.verify()


def test_until_caught_up_delivers_transaction_larger_than_memory_limit(pipeline):
    pipeline.create_slot()
    pipeline.insert(LARGE_TRANSACTION_ROWS, payload=LARGE_ROW_PAYLOAD)
    pipeline.catch_up()
    pipeline.verify()


def test_memory_is_bounded_for_backlog_larger_than_memory_limit(pipeline):
    pipeline.create_slot()
    pipeline.insert(LARGE_TRANSACTION_ROWS, payload=LARGE_ROW_PAYLOAD)
    relay = pipeline.start()
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()
    assert is_sanitized() or relay.get_peak_memory_megabytes() < MAX_PEAK_MEMORY_MEGABYTES


def test_memory_is_bounded_while_kafka_acknowledges_nothing(pipeline, kafka):
    relay = pipeline.start()
    pipeline.insert()
    pipeline.slot.wait_until_confirmed()
    with kafka.suspend_process():  # Without back-pressure, the relay would now buffer the whole transaction.
        pipeline.insert(LARGE_TRANSACTION_ROWS, payload=LARGE_ROW_PAYLOAD)
        relay.wait_for_message("waiting: ")
        pipeline.slot.wait_for_status_update()
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)
    assert is_sanitized() or relay.get_peak_memory_megabytes() < MAX_PEAK_MEMORY_MEGABYTES


def test_slot_advances_while_the_outbox_is_idle(pipeline, postgres):
    pipeline.start()
    for database in pipeline.database, postgres.admin:
        initial_lsn = pipeline.slot.get_confirmed_lsn()
        database.sql("CREATE TABLE busy AS SELECT generate_series(1, 1000); DROP TABLE busy")
        pipeline.slot.wait_until_confirmed()
        assert pipeline.slot.get_confirmed_lsn() > initial_lsn


def test_slot_does_not_advance_while_kafka_is_down(pipeline, kafka):
    relay = pipeline.start()
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    with kafka.stop_brokers():
        pipeline.insert(10)
        pipeline.sql("CREATE TABLE other_traffic AS SELECT 1")  # Its keepalive must not be confirmed either.
        pipeline.slot.wait_until_sent()
        assert "Kafka" in relay.wait_for_message("waiting: ")
        pipeline.slot.wait_for_status_update()
        assert pipeline.slot.count_unconfirmed_events() == 10
    relay.wait_for_message("resumed")
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)


@pytest.mark.parametrize("shutdown_mode", [FAST, IMMEDIATE], ids=["restart", "crash"])
def test_reconnects_after_postgres_restart(private_pipeline, shutdown_mode):
    pipeline = private_pipeline
    relay = pipeline.start()
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(30)
        pipeline.database.server.restart(shutdown_mode)
        relay.wait_until_streaming(count=2)
        writers.wait_for_commits(30)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)


def test_reconnects_after_walsender_is_terminated(pipeline):
    relay = pipeline.start()
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(30)
        pipeline.slot.get("pg_terminate_backend(active_pid)")
        relay.wait_until_streaming(count=2)
        writers.wait_for_commits(30)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)
    assert relay.get_errors() == []


def test_reconnect_does_not_resend_events_after_restart_rewinds_slot(private_pipeline):
    pipeline = private_pipeline
    pipeline.start()
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    pipeline.database.server.restart()
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_short_wal_sender_timeout_does_not_end_the_stream(pipeline):
    pipeline.sql(f"ALTER DATABASE {pipeline.database.name} SET wal_sender_timeout = '2s'")
    pipeline.start()
    walsender_pid, start_time = pipeline.slot.get("active_pid"), pipeline.slot.get("now()")
    wait_until(
        "a reply after the timeout", lambda: pipeline.slot.get(f"reply_time > timestamptz '{start_time}' + '3s'")
    )
    assert pipeline.slot.get("active_pid") == walsender_pid
