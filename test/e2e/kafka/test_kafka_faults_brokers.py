"""One of three brokers fails. The relay recovers without an operator's action."""

import signal
import threading

import pytest

from harness.kafka_cluster import ThreeBrokerCluster
from harness.kafka_proxy import PRODUCE, KafkaProxy
from harness.modes import AT_LEAST_ONCE, in_both_modes
from harness.wait import wait_until
from harness.writers import Writers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kafka():
    with ThreeBrokerCluster() as cluster:
        yield cluster


@in_both_modes
@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "suspended"])
def test_partition_leader_failure_under_load_loses_no_event(pipeline, kafka, mode, stop_signal):
    relay = pipeline.start(*mode.flags)
    with Writers(pipeline.database, count=1) as writers:
        writers.wait_for_commits(50)
        pipeline.slot.wait_until_confirmed()
        with kafka.remove_broker(kafka.get_leader(pipeline.topic()), stop_signal):
            writers.wait_for_commits(50)
            pipeline.slot.wait_until_confirmed()
        writers.wait_for_commits(50)
    mode.verify(pipeline)
    assert relay.get_errors() == []


@in_both_modes
def test_recovers_after_leader_of_the_checkpoint_topic_is_killed(pipeline, kafka, mode):
    pipeline.start(*mode.flags)
    pipeline.deliver(3)
    with kafka.remove_broker(kafka.get_leader(pipeline.get_checkpoint_topic()), signal.SIGKILL):
        pipeline.insert(3)
        pipeline.slot.wait_until_confirmed()
    pipeline.verify()


@in_both_modes
@pytest.mark.parametrize("is_partition_written", [True, False], ids=["written before", "never written"])
def test_confirms_nothing_while_too_few_replicas_are_in_sync(pipeline, kafka, mode, is_partition_written):
    """A partition that has no state for the producer accepts a later batch after rejecting an earlier one."""
    kafka.configure_topic(pipeline.topic(), "min.insync.replicas", "3")
    relay = pipeline.start(*mode.flags)
    if is_partition_written:
        pipeline.insert(20)
    pipeline.slot.wait_until_confirmed()
    with kafka.remove_broker(kafka.brokers[0], signal.SIGTERM):
        wait_until("the broker to stop replicating", lambda: kafka.brokers[0].process.poll() is not None)
        kafka.wait_until_in_sync(2, pipeline.prefix)
        for _ in range(20):
            pipeline.insert(aggregate_id="'one key'")
        relay.wait_for_message("waiting: ")
        pipeline.slot.wait_for_status_update()
        assert pipeline.slot.count_unconfirmed_events() == 20
    mode.verify(pipeline)
    assert relay.get_errors() == []


def test_slow_partition_does_not_block_other_partitions(pipeline, kafka, cleanup):
    slow_broker, release_event = kafka.get_leader(pipeline.topic()), threading.Event()

    def delay_slow_broker(request):
        # The checkpoint topic may be on the same broker, and is not delayed.
        if request.kind == PRODUCE and request.broker is slow_broker and pipeline.topic().encode() in request.body:
            release_event.wait()
        return request.forward()

    proxy = cleanup.enter_context(KafkaProxy(kafka))
    cleanup.callback(release_event.set)
    proxy.rule = delay_slow_broker
    pipeline.options["--brokers"] = proxy.address
    relay = pipeline.start()
    for _ in range(10):
        pipeline.insert(30, aggregate_id="'key-' || n")
    assert pipeline.topic() in relay.wait_for_message("waiting: Kafka does not acknowledge")
    wait_until(
        "the other partitions to receive their events", lambda: max(pipeline.get_delivered_ids(), default=0) > 270
    )
    pipeline.slot.wait_for_status_update()
    assert pipeline.slot.count_unconfirmed_events() == 300
    relay.kill()
    release_event.set()
    pipeline.start()
    AT_LEAST_ONCE.verify(pipeline)
