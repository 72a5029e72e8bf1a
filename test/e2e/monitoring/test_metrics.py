"""The metrics agree with the servers, and the lag rises for every cause of delay."""

import time

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS, insert_unroutable
from harness.endpoint import Endpoint, commit_offset
from harness.fault_filters import BlackholeFilter
from harness.kafka_proxy import PRODUCE, KafkaProxy
from harness.proxy import create_message_rewriter
from harness.server import reserve_port
from harness.wait import wait_until


def test_events_are_counted_once_by_topic_and_dead_letters_separately(pipeline, kafka, mode):
    kafka.create_topic(pipeline.topic("invoice"))
    pipeline.insert(4)
    endpoint = Endpoint(pipeline, *DEAD_LETTER_FLAGS, *mode.flags)
    endpoint.relay.wait_until_streaming()
    pipeline.insert(20, aggregate_type="CASE WHEN n % 4 = 0 THEN 'invoice' ELSE 'order' END")
    insert_unroutable(pipeline, behind=2)
    pipeline.slot.wait_until_confirmed()
    endpoint.wait_for_metric("dead_letters", 3)
    endpoint.wait_for_metric("lag_seconds", 0)
    metrics = endpoint.get_metrics()
    assert metrics[f'events_total{{topic="{pipeline.topic()}"}}'] == 19
    assert metrics[f'events_total{{topic="{pipeline.topic("invoice")}"}}'] == 5
    assert metrics["delivery_seconds_count"] == metrics['delivery_seconds_bucket{le="30"}'] == 20
    assert (metrics['errors_total{stage="event"}'], metrics["pending_events"], metrics["active"]) == (1, 0, 1)
    assert metrics["outbox_bytes"] == pipeline.database.value("SELECT pg_total_relation_size('outbox')")
    assert metrics["retained_wal_bytes"] > 0
    assert "wal_headroom_bytes" not in metrics


def test_consumer_lag_of_a_group_whose_name_needs_escaping(pipeline, kafka):
    group = f'{pipeline.prefix}"a\\b" é'
    kafka.create_topic(pipeline.topic("one"), partitions=1)
    kafka.write(pipeline.topic("one"), b"key", *[b"value"] * 10)
    commit_offset(kafka, group, pipeline.topic("one"), 3)
    endpoint = Endpoint(pipeline, "--group", group, "--group", group, "--group", "unknown group")
    endpoint.wait_for_metric(f'consumer_lag{{group="{pipeline.prefix}\\"a\\\\b\\" é"}}', 7)
    assert endpoint.get_status()["consumer_lag"] == {group: 7, "unknown group": None}


def test_snapshot_reports_progress_rate_and_remaining_time(pipeline):
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        endpoint = Endpoint(pipeline)
        wait_until("the remaining time", lambda: (endpoint.get_status()["snapshot"] or {}).get("remaining_seconds"))
        snapshot, metrics = endpoint.get_status()["snapshot"], endpoint.get_metrics()
    assert 0 < snapshot["delivered_rows"] <= metrics["snapshot_delivered_rows"] < 10_000
    assert snapshot["expected_rows"] == metrics["snapshot_expected_rows"] == pytest.approx(10_000, rel=0.5)
    remaining_rows = snapshot["expected_rows"] - snapshot["delivered_rows"]
    assert snapshot["remaining_seconds"] == pytest.approx(remaining_rows / snapshot["rows_per_second"], abs=0.01)
    assert min(metrics["snapshot_rows_per_second"], metrics["snapshot_remaining_seconds"], metrics["lag_seconds"]) > 0
    endpoint.relay.wait_until_streaming()
    wait_until("the snapshot to leave /status", lambda: endpoint.get_status()["snapshot"] is None)
    assert {value for series, value in endpoint.get_metrics().items() if series.startswith("snapshot_")} == {0}


def create_clock_shifter(seconds):
    """Returns a proxy filter that adds `seconds` to each commit time and to the result of the clock query."""
    shift_us = seconds * 1_000_000

    def rewrite_message(tag, body):
        if tag == b"d" and body[:1] == b"w" and body[25:26] == b"B":
            return body[:34] + (int.from_bytes(body[34:42]) + shift_us).to_bytes(8) + body[42:]
        if tag == b"D" and body[6:].isdigit() and abs(int(body[6:]) / 1e6 - time.time()) < 60:
            return body[:6] + b"%d" % (int(body[6:]) + shift_us)
        return body

    return create_message_rewriter(rewrite_message)


@pytest.mark.parametrize("skew_seconds", [-3600, 3600], ids=["server's clock behind", "server's clock ahead"])
def test_lag_is_the_age_of_the_event_that_kafka_does_not_acknowledge(pipeline, kafka, cleanup, skew_seconds):
    proxy = cleanup.enter_context(KafkaProxy(kafka))
    pipeline.options["--brokers"] = proxy.address
    pipeline.intercept(create_clock_shifter(skew_seconds))
    endpoint = Endpoint(pipeline)
    endpoint.relay.wait_until_streaming()
    wait_until("the first measurement", lambda: endpoint.get_status()["database"])
    release_signals = []
    proxy.apply_once(
        lambda request: request.kind == PRODUCE,
        lambda request: wait_until("release", lambda: release_signals) and request.forward(),
    )
    start_time = time.monotonic()
    pipeline.insert()
    assert endpoint.wait_for_lag(1) <= time.monotonic() - start_time + 0.25
    assert endpoint.get_metrics()["pending_events"] == 1
    release_signals.append(True)
    endpoint.wait_for_metric("delivery_seconds_count", 1)
    assert 1 <= endpoint.get_metrics()["delivery_seconds_sum"] <= time.monotonic() - start_time + 0.25
    endpoint.wait_for_metric("lag_seconds", 0)


def test_lag_rises_while_postgres_is_unreachable(pipeline):
    pipeline.options["--database"] = pipeline.database.uri(port=reserve_port())
    endpoint = Endpoint(pipeline)
    status = endpoint.wait_for_state("waiting")
    assert (status["waiting_on"]["cause"], status["database"], status["ready"]) == ("postgres", None, False)
    endpoint.wait_for_lag(0.5)
    wait_until("the measurement to fail", lambda: endpoint.get_metrics()['errors_total{stage="measuring"}'])
    assert (endpoint.get_blocked_causes(), endpoint.get_metrics()["active"]) == ([], 0)
    assert len(endpoint.relay.stop().get_messages("waiting: ")) == 1


def test_lag_rises_during_a_backlog_on_a_throttled_connection(pipeline):
    pipeline.create_slot()
    pipeline.insert_bulk(transactions=10)
    with pipeline.throttle_connection():
        endpoint = Endpoint(pipeline)
        wait_until("the first events", lambda: endpoint.get_status()["events"])
        first_lag_seconds = endpoint.get_metrics()["lag_seconds"]
        assert first_lag_seconds > 0
        endpoint.wait_for_lag(first_lag_seconds + 0.5)
        assert endpoint.get_status()["state"] == "relaying"
    endpoint.wait_for_metric("delivery_seconds_count", 10_000)
    endpoint.wait_for_metric("lag_seconds", 0)


@pytest.mark.slow
def test_lag_rises_on_a_blackholed_connection_before_it_times_out(pipeline, cleanup):
    blackhole = cleanup.enter_context(BlackholeFilter())
    pipeline.intercept(blackhole, blackhole)
    endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    endpoint.wait_for_metric("lag_seconds", 0)
    blackhole.begin(allow_new_connections=True)
    assert endpoint.wait_for_lag(5) < 15
    endpoint.relay.wait_until_streaming(2)
    endpoint.wait_for_metric("lag_seconds", 0)


@pytest.mark.slow
def test_lag_stays_zero_while_idle_with_an_open_transaction(pipeline, cleanup):
    endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    endpoint.wait_for_metric("lag_seconds", 0)
    writer = cleanup.enter_context(pipeline.database.connect())
    writer.execute("BEGIN; CREATE TABLE other AS SELECT repeat('x', 500) FROM generate_series(1, 20000)")
    lag_samples = []

    def sample_lag_and_check_uptime():
        status = endpoint.get_status()
        lag_samples.append(status["lag_seconds"])
        return status["uptime_seconds"] >= 13

    wait_until("three measurements", sample_lag_and_check_uptime)
    assert max(lag_samples) < 2
    assert lag_samples.count(0) > 0.8 * len(lag_samples)
