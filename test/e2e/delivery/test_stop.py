"""Stopping the relay, and stopping PostgreSQL while the relay runs."""

import signal

import pytest

from harness.postgres import FAST, SMART
from harness.wait import wait_until
from harness.writers import Writers

SHUTDOWN_TIMEOUT_SECONDS = 30  # A shutdown that the relay blocks never ends.


def start_and_deliver(pipeline):
    relay = pipeline.start()
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    return relay


def test_clean_restarts_under_load_yield_no_duplicate(pipeline):
    with Writers(pipeline.database) as writers:
        for stop_signal in signal.SIGTERM, signal.SIGINT, signal.SIGTERM:
            relay = pipeline.start()
            writers.wait_for_commits(50)
            relay.send(stop_signal).expect_exit(0)
            assert relay.get_messages("stopping")
            assert relay.get_messages()[-1].startswith("stopped")
    pipeline.catch_up()
    pipeline.verify()


def test_stop_finishes_current_transaction(pipeline):
    pipeline.create_slot()
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.start()
        wait_until("the first records of the transaction", pipeline.read_records)
        relay.send(signal.SIGTERM).wait_for_message("stopping")
    relay.expect_exit(0)
    assert pipeline.slot.count_unconfirmed_events() == 0
    pipeline.verify()


def test_position_of_clean_stop_survives_postgres_restart(private_pipeline):
    pipeline = private_pipeline
    start_and_deliver(pipeline).stop()
    pipeline.database.server.restart()
    pipeline.insert(10)
    pipeline.catch_up()
    pipeline.verify()


def test_second_signal_exits_without_draining(pipeline, kafka):
    relay = start_and_deliver(pipeline)
    with kafka.suspend_process():
        pipeline.insert(10)
        pipeline.slot.wait_until_sent()
        relay.send(signal.SIGTERM).wait_for_message("stopping")
        relay.send(signal.SIGINT).expect_exit(128 + signal.SIGINT)
        assert pipeline.slot.count_unconfirmed_events() == 10
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


def test_stop_times_out_on_unresponsive_kafka_and_confirms_nothing(pipeline, kafka):
    relay = start_and_deliver(pipeline)
    with kafka.suspend_process():
        pipeline.insert(10)
        pipeline.slot.wait_until_sent()
        relay.stop()
        assert pipeline.slot.count_unconfirmed_events() == 10
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


@pytest.mark.parametrize("shutdown_mode", [FAST, SMART], ids=["fast", "smart"])
def test_relay_does_not_block_postgres_shutdown(private_pipeline, shutdown_mode):
    pipeline = private_pipeline
    relay = start_and_deliver(pipeline)
    pipeline.database.server.stop(shutdown_mode, SHUTDOWN_TIMEOUT_SECONDS)
    relay.wait_for_message("waiting: ")
    assert relay.stop().get_messages("blocked: ") == []


@pytest.mark.parametrize("event_count", [10, 400], ids=["within the memory limit", "beyond the memory limit"])
def test_postgres_shutdown_does_not_wait_for_kafka(private_pipeline, kafka, event_count):
    pipeline = private_pipeline
    relay = start_and_deliver(pipeline)
    with kafka.suspend_process():
        pipeline.insert(event_count, payload="to_jsonb(repeat('x', 100000))")
        relay.wait_for_message("waiting: ")
        pipeline.database.server.stop(FAST, SHUTDOWN_TIMEOUT_SECONDS)
        pipeline.database.server.start()
        assert pipeline.slot.count_unconfirmed_events() >= event_count  # More if the restart rewound the slot.
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)
