"""The checkpoint topic: its creation, which of its records is loaded, and its deletion or truncation."""

import json
import threading
from contextlib import ExitStack

import pytest
from confluent_kafka import OFFSET_END, Producer, TopicPartition

from harness.kafka import Kafka
from harness.kafka_proxy import PRODUCE, KafkaProxy
from harness.modes import EXACTLY_ONCE, in_both_modes
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

VERSION_1_MEMBERS = ["format", "timeline", "lsn", "ordinal", "publication"]


def read_checkpoint_records(pipeline):
    topic = pipeline.get_checkpoint_topic()
    pipeline.kafka.wait_for_open_transactions(topic)
    return pipeline.kafka.read(topic)


def write_checkpoint_records(pipeline, key, values, transaction_end=None):
    """`transaction_end` is "abort" or "commit" to write the records in a transaction."""
    settings = {"transactional.id": f"tests.{pipeline.prefix}"} if transaction_end else {}
    producer = Producer(pipeline.kafka.client_settings | settings)
    if transaction_end:
        producer.init_transactions(DEFAULT_TIMEOUT_SECONDS)
        producer.begin_transaction()
    for value in values:
        producer.produce(pipeline.get_checkpoint_topic(), value, key, partition=0)
    assert producer.flush(DEFAULT_TIMEOUT_SECONDS) == 0
    if transaction_end:
        getattr(producer, f"{transaction_end}_transaction")(DEFAULT_TIMEOUT_SECONDS)


def deliver_in_two_terms(pipeline, *flags):
    """Returns the last record of the first term. The slot has passed it, so a relay that loads it reports a gap."""
    pipeline.create_slot(*flags)
    pipeline.insert(10)
    pipeline.catch_up(*flags)
    outdated_record = read_checkpoint_records(pipeline)[-1]
    pipeline.insert(10)
    pipeline.catch_up(*flags)
    return outdated_record


def assert_checkpoint_is_loaded(pipeline, *flags):
    pipeline.insert(10)
    assert "no checkpoint" not in pipeline.catch_up(*flags).stderr
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    pipeline.verify()


def truncate_checkpoint_topic(pipeline):
    """Kafka deletes records only from a topic whose cleanup.policy includes delete."""
    topic = pipeline.get_checkpoint_topic()
    pipeline.kafka.configure_topic(topic, "cleanup.policy", "compact,delete")

    def delete_records():
        [deletion] = pipeline.kafka.admin.delete_records([TopicPartition(topic, 0, OFFSET_END)]).values()
        return not deletion.exception()

    wait_until("the records to be deleted", delete_records)


@in_both_modes
def test_topic_is_compacted_and_readable_by_release_0_1(pipeline, mode):
    pipeline.insert()
    pipeline.catch_up(*mode.flags)
    topic = pipeline.get_checkpoint_topic()
    assert len(pipeline.kafka.list_partitions(topic)) == 1
    assert pipeline.kafka.get_topic_config(topic, "cleanup.policy") == "compact"
    for record in read_checkpoint_records(pipeline):
        checkpoint = json.loads(record.value)
        assert list(checkpoint)[:5] == VERSION_1_MEMBERS
        assert (checkpoint["format"], checkpoint["version"]) == (1, 2)
        assert checkpoint["lsn"] != "0/0"


@in_both_modes
def test_late_write_of_an_earlier_leader_is_ignored(pipeline, mode):
    outdated = deliver_in_two_terms(pipeline, *mode.flags)
    write_checkpoint_records(pipeline, outdated.key, [outdated.value])
    assert_checkpoint_is_loaded(pipeline, *mode.flags)


def test_checkpoint_is_found_before_aborted_records_and_other_keys(pipeline):
    outdated = deliver_in_two_terms(pipeline)
    write_checkpoint_records(pipeline, outdated.key, [b"aborted"] * 300, transaction_end="abort")
    write_checkpoint_records(pipeline, b"another key", [b"another value"] * 300)
    write_checkpoint_records(pipeline, outdated.key, [outdated.value])
    assert_checkpoint_is_loaded(pipeline)


def test_only_the_tail_of_the_topic_is_read(pipeline):
    """The first record has the highest generation, so a relay that read it would report a gap."""
    outdated = deliver_in_two_terms(pipeline)
    current = read_checkpoint_records(pipeline)[-1]
    highest_generation = json.dumps(json.loads(outdated.value) | {"generation": 2**53 - 2})
    write_checkpoint_records(pipeline, current.key, [highest_generation, *[current.value] * 100])
    assert_checkpoint_is_loaded(pipeline)


def test_modes_share_the_checkpoint(pipeline):
    pipeline.create_slot()
    for flags in [(), EXACTLY_ONCE.flags, (), EXACTLY_ONCE.flags]:
        assert_checkpoint_is_loaded(pipeline, *flags)


def test_checkpoint_of_release_0_1_is_absent_without_exactly_once(pipeline):
    outdated = deliver_in_two_terms(pipeline)
    version_1_value = json.dumps({name: json.loads(outdated.value)[name] for name in VERSION_1_MEMBERS})
    write_checkpoint_records(pipeline, outdated.key, [version_1_value], transaction_end="commit")
    assert "no checkpoint" in pipeline.catch_up().stderr
    assert_checkpoint_is_loaded(pipeline)


def test_slot_drop_writes_a_tombstone_that_a_late_write_does_not_undo(pipeline):
    outdated = deliver_in_two_terms(pipeline)
    pipeline.launch("slot drop", "--force").expect_exit(0)
    assert read_checkpoint_records(pipeline)[-1].value is None
    write_checkpoint_records(pipeline, outdated.key, [outdated.value])
    pipeline.create_slot("--checkpoint", "none")
    assert "no checkpoint" in pipeline.catch_up().stderr


@in_both_modes
def test_corrupt_checkpoint_blocks_until_slot_recover(pipeline, mode):
    outdated = deliver_in_two_terms(pipeline, *mode.flags)
    write_checkpoint_records(pipeline, outdated.key, [b"{"])
    message = pipeline.expect_blocked(*mode.flags)
    assert "the stored checkpoint is corrupt" in message
    assert "walrelay slot recover" in message
    pipeline.recover("--resend", "none", *mode.flags)
    assert_checkpoint_is_loaded(pipeline, *mode.flags)


@in_both_modes
def test_topic_truncated_before_the_start_is_reported_and_rewritten(pipeline, mode):
    deliver_in_two_terms(pipeline, *mode.flags)
    truncate_checkpoint_topic(pipeline)
    assert pipeline.catch_up(*mode.flags).get_messages(f'topic "{pipeline.get_checkpoint_topic()}" was truncated')
    assert_checkpoint_is_loaded(pipeline, *mode.flags)


def test_topic_truncated_while_running_is_reported_and_rewritten(pipeline):
    relay = pipeline.start()
    pipeline.deliver()
    truncate_checkpoint_topic(pipeline)
    pipeline.deliver()
    relay.wait_for_message(f'topic "{pipeline.get_checkpoint_topic()}" was truncated')
    relay.stop()
    assert_checkpoint_is_loaded(pipeline)


@in_both_modes
@pytest.mark.parametrize("is_recreated", [False, True], ids=["missing", "recreated with the defaults"])
def test_topic_deleted_while_running_is_reported_and_compacted_again(pipeline, kafka, mode, is_recreated):
    topic = pipeline.get_checkpoint_topic()
    relay = pipeline.start(*mode.flags)
    pipeline.deliver()
    with ExitStack() as stack:
        if is_recreated:
            stack.enter_context(relay.suspend_process())
        kafka.admin.delete_topics([topic])[topic].result()
        if is_recreated:
            kafka.create_topic(topic)
    pipeline.deliver()
    relay.wait_for_message(f'topic "{topic}" was deleted')
    wait_until("the topic to be compacted", lambda: kafka.get_topic_config(topic, "cleanup.policy") == "compact")
    relay.stop()
    assert not relay.get_messages("blocked: ")
    assert_checkpoint_is_loaded(pipeline, *mode.flags)


def test_uncompacted_topic_of_an_operator_is_reported_and_not_changed(pipeline, kafka):
    topic = pipeline.get_checkpoint_topic()
    kafka.create_topic(topic, partitions=1, config={"retention.ms": "-1"})
    assert len(pipeline.catch_up().get_messages(f'topic "{topic}" is not compacted')) == 1
    assert kafka.get_topic_config(topic, "cleanup.policy") == "delete"


def test_rejected_checkpoint_blocks_and_duplicates_no_event(pipeline, kafka):
    def insert_until_blocked():
        pipeline.insert()
        return relay.get_messages("blocked: cannot use the checkpoint")

    topic = pipeline.get_checkpoint_topic()
    relay = pipeline.start()
    pipeline.deliver()
    kafka.configure_topic(topic, "max.message.bytes", "10")
    wait_until("the relay to block", insert_until_blocked)
    kafka.configure_topic(topic, "max.message.bytes", "1000000")
    pipeline.deliver()
    pipeline.verify()


def test_unacknowledged_checkpoint_delays_the_slot_but_no_event(pipeline, kafka, cleanup):
    topic, release_event = pipeline.get_checkpoint_topic(), threading.Event()

    def delay_checkpoints(request):
        if request.kind == PRODUCE and topic.encode() in request.body:
            release_event.wait()
        return request.forward()

    proxy = cleanup.enter_context(KafkaProxy(kafka))
    cleanup.callback(release_event.set)
    pipeline.options["--brokers"] = proxy.address
    relay = pipeline.start()
    pipeline.deliver(10)
    proxy.rule = delay_checkpoints
    pipeline.insert(10)
    assert "checkpoint" in relay.wait_for_message("waiting: ")
    pipeline.insert(10)
    wait_until("the events", lambda: pipeline.count_records() == 30)
    assert pipeline.slot.count_unconfirmed_events() == 20
    release_event.set()
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


@pytest.mark.slow
def test_cluster_without_automatic_creation_and_transaction_log(new_pipeline, cleanup):
    """One broker cannot create the transaction log or the offsets topic with a replication factor of 3."""
    settings = {
        "auto.create.topics.enable": "false",
        "transaction.state.log.replication.factor": 3,
        "offsets.topic.replication.factor": 3,
    }
    pipeline = new_pipeline(kafka=cleanup.enter_context(Kafka(settings=settings)))
    relay = pipeline.start()
    pipeline.deliver()
    topic = pipeline.get_checkpoint_topic()
    pipeline.kafka.admin.delete_topics([topic])[topic].result()
    pipeline.deliver()
    relay.wait_for_message(f'topic "{topic}" was deleted')
    relay.stop()
    assert_checkpoint_is_loaded(pipeline)


def test_cluster_without_create_topics(pipeline):
    """librdkafka's mock cluster creates topics only automatically."""
    mock_owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = mock_owner.list_topics(timeout=DEFAULT_TIMEOUT_SECONDS).brokers.values()
    pipeline.options["--brokers"] = f"{broker.host}:{broker.port}"
    pipeline.insert(10)
    pipeline.catch_up()
    pipeline.insert(10)
    assert "no checkpoint" not in pipeline.catch_up().stderr
