"""Faults of topics, of the producer and of its connections, on the shared broker."""

import pytest
from confluent_kafka import KafkaError

from harness.kafka import PARTITIONS
from harness.kafka_proxy import METADATA, PRODUCE, KafkaProxy
from harness.modes import EXACTLY_ONCE, in_both_modes
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until
from harness.writers import Writers


@pytest.fixture
def proxy(pipeline, kafka, cleanup):
    proxy = cleanup.enter_context(KafkaProxy(kafka))
    pipeline.options["--brokers"] = proxy.address
    return proxy


def create_produce_request_matcher(pipeline):
    return lambda request: request.kind == PRODUCE and pipeline.topic().encode() in request.body


@in_both_modes
@pytest.mark.parametrize(
    "code",
    [
        pytest.param(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, id="out of order"),
        pytest.param(KafkaError.UNKNOWN, id="unknown error", marks=pytest.mark.slow),
        pytest.param(KafkaError.INVALID_PRODUCER_EPOCH, id="fenced", marks=pytest.mark.slow),
        pytest.param(KafkaError.UNKNOWN_PRODUCER_ID, id="unknown producer id", marks=pytest.mark.slow),
    ],
)
def test_recovers_from_fatal_producer_error(pipeline, proxy, mode, code):
    relay = pipeline.start(*mode.flags)
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(30)
        injected = proxy.apply_once(
            create_produce_request_matcher(pipeline),
            lambda request: request.with_error(request.forward(), pipeline.topic(), code),
        )
        assert injected.wait(DEFAULT_TIMEOUT_SECONDS)
        writers.wait_for_commits(30)
    mode.verify(pipeline)
    assert relay.get_errors() == []


@pytest.mark.slow
@in_both_modes
def test_recovers_from_blackholed_connection(pipeline, proxy, mode):
    relay = pipeline.start(*mode.flags)
    with Writers(pipeline.database, count=1) as writers:
        writers.wait_for_commits(30)
        proxy.blackhole_open_connections()
        writers.wait_for_commits(30)
    assert "Kafka" in relay.wait_for_message("waiting: ")
    mode.verify(pipeline)
    relay.wait_for_message("resumed")


@pytest.mark.slow
@in_both_modes
def test_recovers_from_connection_blackholed_before_topic_lookup(pipeline, proxy, mode):
    relay = pipeline.start(*mode.flags)
    pipeline.slot.wait_until_confirmed()
    proxy.blackhole_open_connections()
    pipeline.insert(10)
    assert "Kafka" in relay.wait_for_message("waiting: ")
    mode.verify(pipeline)


@pytest.mark.slow
@in_both_modes
def test_recovers_from_connection_blackholed_during_startup(pipeline, proxy, mode):
    def blackhole_connections(request):
        proxy.blackhole_open_connections()

    pipeline.create_slot()
    pipeline.insert(10)
    proxy.apply_once(lambda request: request.kind == METADATA, blackhole_connections)
    assert "Kafka" in pipeline.launch("run", *mode.flags).wait_for_message("waiting: ")
    mode.verify(pipeline)


@pytest.mark.slow
def test_exactly_once_resumes_after_missing_topic_is_created(pipeline, kafka):
    relay = pipeline.start(*EXACTLY_ONCE.flags, "-X", "allow.auto.create.topics=false")
    pipeline.insert(11, aggregate_type="CASE n WHEN 6 THEN 'invoice' ELSE 'order' END")
    assert pipeline.topic("invoice") in relay.wait_for_message("blocked: ")
    assert pipeline.get_delivered_ids() == [1, 2, 3, 4, 5]
    kafka.create_topic(pipeline.topic("invoice"))
    EXACTLY_ONCE.verify(pipeline)


def deliver_then_delete_topic(pipeline):
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    pipeline.kafka.delete_topic(pipeline.topic())
    pipeline.sql("DELETE FROM outbox")  # The events of these rows were deleted with the topic.


@pytest.mark.slow
@in_both_modes
def test_resumes_after_deleted_topic_is_recreated_with_fewer_partitions(pipeline, kafka, mode):
    relay = pipeline.start(*mode.flags, "-X", "allow.auto.create.topics=false")
    deliver_then_delete_topic(pipeline)
    pipeline.insert(10)
    assert f'topic "{pipeline.topic()}" does not exist' in relay.wait_for_message("blocked: ")
    assert pipeline.slot.count_unconfirmed_events() == 10
    kafka.create_topic(pipeline.topic(), partitions=1)
    mode.verify(pipeline)


@pytest.mark.slow
@in_both_modes
@pytest.mark.parametrize("partition_count", [1, PARTITIONS])
def test_topic_replaced_between_two_events_loses_no_event(pipeline, kafka, mode, partition_count):
    """The new topic has no state for the producer, so it would accept any sequence number in the first batch."""
    pipeline.start(*mode.flags)
    deliver_then_delete_topic(pipeline)
    kafka.create_topic(pipeline.topic(), partition_count)
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(100)
    mode.verify(pipeline)


@in_both_modes
def test_topic_limit_below_the_batch_size_does_not_block_delivery(pipeline, kafka, mode):
    kafka.create_topic(pipeline.topic("small"), config={"max.message.bytes": "20000"})
    pipeline.create_slot()
    pipeline.insert(5000, aggregate_type="'small'", payload="to_jsonb(repeat('x', 500))")
    relay = pipeline.start(*mode.flags)
    mode.verify(pipeline)
    assert relay.get_errors() == []


@pytest.mark.slow
def test_added_partitions_are_used(pipeline, kafka):
    def insert_and_check_new_partitions():
        pipeline.insert(5, aggregate_id="gen_random_uuid()::text")  # An existing key may change its partition.
        return any(kafka.get_end_offsets(pipeline.prefix)[PARTITIONS:])

    relay = pipeline.start()
    pipeline.insert(10)
    pipeline.slot.wait_until_confirmed()
    kafka.add_partitions(pipeline.topic(), 2 * PARTITIONS)
    wait_until("the new partitions to be used", insert_and_check_new_partitions, 60 + DEFAULT_TIMEOUT_SECONDS)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()
    assert relay.get_messages("waiting: ") == []
