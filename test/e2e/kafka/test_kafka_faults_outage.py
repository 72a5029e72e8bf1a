"""During a Kafka outage of any duration, the backlog stays in the WAL and the relay's memory stays bounded."""

import re
import time
from pathlib import Path

import pytest

from harness.kafka import Kafka
from harness.modes import AT_LEAST_ONCE, EXACTLY_ONCE, in_both_modes
from harness.relay import PROGRAM
from harness.wait import wait_until
from harness.writers import Writers

pytestmark = pytest.mark.slow

OUTAGE_SECONDS = 600
MEMORY_LIMIT_KB = 64 << 10
BACKLOG_TIMEOUT_SECONDS = 600


@pytest.fixture
def dedicated_kafka(cleanup):
    return cleanup.enter_context(Kafka())


def assert_memory_was_bounded(relay):
    if b"__asan_init" not in PROGRAM.read_bytes():  # AddressSanitizer quarantines freed memory.
        peak_match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{relay.process.pid}/status").read_text())
        print(f"peak memory: {peak_match[1]} kB")
        assert int(peak_match[1]) < MEMORY_LIMIT_KB


def wait_for_backlog(pipeline):
    target_lsn = pipeline.database.get_wal_position()
    wait_until(
        "the backlog to be confirmed", lambda: pipeline.slot.get_confirmed_lsn() >= target_lsn, BACKLOG_TIMEOUT_SECONDS
    )


def test_ten_minute_outage_under_load_loses_no_event_in_bounded_memory(new_pipeline, dedicated_kafka):
    """Both delivery modes share one outage, to halve the test's duration."""
    pipelines = {mode: new_pipeline(kafka=dedicated_kafka) for mode in (AT_LEAST_ONCE, EXACTLY_ONCE)}
    relays = {mode: pipeline.start(*mode.flags) for mode, pipeline in pipelines.items()}
    for pipeline in pipelines.values():
        pipeline.insert(10)
        pipeline.slot.wait_until_confirmed()
    walsender_pids = [pipeline.slot.get("active_pid") for pipeline in pipelines.values()]

    with dedicated_kafka.stop_brokers():
        for pipeline in pipelines.values():
            pipeline.insert(8000, payload="to_jsonb(repeat('x', 10000))")  # Exceeds MEMORY_LIMIT_KB.
        outage_end_time = time.monotonic() + OUTAGE_SECONDS
        while time.monotonic() < outage_end_time:
            for pipeline in pipelines.values():
                pipeline.insert(100)
            time.sleep(0.5)
        assert [pipeline.slot.get("active_pid") for pipeline in pipelines.values()] == walsender_pids

    for mode, pipeline in pipelines.items():
        with Writers(pipeline.database) as writers:
            writers.wait_for_commits(50)
        wait_for_backlog(pipeline)
        mode.verify(pipeline)
        relay = relays[mode]
        assert_memory_was_bounded(relay)
        assert len(relay.get_messages("streaming from slot")) == 1
        assert 1 <= len(relay.get_messages("waiting: ")) <= 10
        assert relay.get_errors() == []


@in_both_modes
def test_backlog_of_a_million_events_is_delivered_once_the_broker_is_up(new_pipeline, dedicated_kafka, mode):
    pipeline = new_pipeline(kafka=dedicated_kafka)
    pipeline.create_slot()
    with dedicated_kafka.stop_brokers():
        for _ in range(100):
            pipeline.insert(10_000, aggregate_id="'key-' || n % 500")
        relay = pipeline.launch("run", *mode.flags)
        assert "Kafka" in relay.wait_for_message("waiting: ")
    wait_for_backlog(pipeline)
    mode.verify(pipeline)
    assert_memory_was_bounded(relay)
