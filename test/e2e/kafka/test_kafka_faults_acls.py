"""A missing Kafka ACL blocks the relay with a hint that names the ACL. The relay resumes when the ACL is granted."""

import pytest

from harness.findings import expect_finding, wait_until_check_passes
from harness.kafka_acls import USER, AclKafka
from harness.modes import AT_LEAST_ONCE, EXACTLY_ONCE, in_both_modes
from harness.writers import Writers

pytestmark = pytest.mark.slow

CHECKPOINT_TOPIC_PREFIX = "walrelay.position."
CHECKPOINT_OPERATIONS = ["CREATE", "READ", "WRITE"]
TRANSACTION_ACL = ("TRANSACTIONAL_ID", "walrelay.", "WRITE")


@pytest.fixture(scope="module")
def kafka():
    with AclKafka() as cluster:
        yield cluster


@pytest.fixture
def launch_relay(pipeline, kafka):
    """Returns a function that launches a relay whose Kafka user has only the ACLs that the test grants."""
    kafka.revoke()
    pipeline.create_slot("--checkpoint", "none")
    return lambda mode: pipeline.launch("run", *kafka.authentication_flags, *mode.flags)


def grant_mode_acls(kafka, mode, checkpoint_operations=CHECKPOINT_OPERATIONS):
    kafka.grant("TOPIC", CHECKPOINT_TOPIC_PREFIX, *checkpoint_operations)
    if mode is EXACTLY_ONCE:
        kafka.grant(*TRANSACTION_ACL)


def wait_for_hint(relay):
    return relay.wait_for_message("blocked: ").partition(" Remedy: ")[2]


@in_both_modes
@pytest.mark.parametrize("can_write_other_topic", [True, False], ids=["Write on another topic", "Write on no topic"])
@pytest.mark.parametrize("operations", [[], ["DESCRIBE"]], ids=["without Describe", "with Describe"])
def test_resumes_after_topic_access_is_granted(pipeline, kafka, launch_relay, mode, operations, can_write_other_topic):
    grant_mode_acls(kafka, mode)
    kafka.grant("TOPIC", pipeline.prefix, *operations)
    if can_write_other_topic:
        kafka.grant("TOPIC", "other-topic", "WRITE")
    pipeline.insert(10)
    relay = launch_relay(mode)
    assert "Write" in wait_for_hint(relay)
    assert pipeline.slot.count_unconfirmed_events() == 10
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    mode.verify(pipeline)
    relay.wait_for_message("resumed")


@in_both_modes
def test_resumes_after_topic_access_revoked_under_load_is_restored(pipeline, kafka, launch_relay, mode):
    grant_mode_acls(kafka, mode)
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    relay = launch_relay(mode).wait_until_streaming()
    with Writers(pipeline.database, count=1) as writers:
        writers.wait_for_commits(30)
        kafka.revoke("TOPIC", pipeline.prefix)
        assert "Write" in wait_for_hint(relay)
        kafka.grant("TOPIC", pipeline.prefix, "WRITE")
        writers.wait_for_commits(30)
    mode.verify(pipeline)


def test_exactly_once_resumes_after_transactional_id_is_granted(pipeline, kafka, launch_relay):
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    grant_mode_acls(kafka, AT_LEAST_ONCE)
    pipeline.insert(10)
    relay = launch_relay(EXACTLY_ONCE)
    assert "Write" in wait_for_hint(relay)
    assert "walrelay." in relay.wait_for_message("blocked: ")
    assert pipeline.slot.count_unconfirmed_events() == 10
    kafka.grant(*TRANSACTION_ACL)
    EXACTLY_ONCE.verify(pipeline)
    assert len(relay.get_messages("blocked: ")) == 1


@in_both_modes
@pytest.mark.parametrize("missing_operation", CHECKPOINT_OPERATIONS)
def test_resumes_after_checkpoint_topic_access_is_granted(pipeline, kafka, launch_relay, mode, missing_operation):
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    grant_mode_acls(kafka, mode, set(CHECKPOINT_OPERATIONS) - {missing_operation})
    pipeline.insert(10)
    relay = launch_relay(mode)
    assert wait_for_hint(relay).endswith(
        f"kafka-acls.sh --bootstrap-server {kafka.address} --add --allow-principal User:{USER} --operation Read "
        f"--operation Write --operation Create --operation DescribeConfigs --topic {pipeline.get_checkpoint_topic()}"
    )
    assert pipeline.slot.count_unconfirmed_events() == 10
    kafka.grant("TOPIC", CHECKPOINT_TOPIC_PREFIX, missing_operation)
    mode.verify(pipeline)
    pipeline.verify(duplicates=False)
    assert len(relay.get_messages("blocked: ")) == 1


def test_checkpoint_none_requires_no_checkpoint_acl(pipeline, kafka):
    kafka.revoke()
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    pipeline.insert(10)
    assert "--checkpoint none" in pipeline.expect_blocked(*kafka.authentication_flags)
    pipeline.catch_up(*kafka.authentication_flags, "--checkpoint", "none")
    pipeline.verify()


def test_check_tests_each_checkpoint_privilege_and_changes_nothing(pipeline, kafka):
    topic = pipeline.get_checkpoint_topic()

    def expect_topic_finding(severity, message_part):
        finding = expect_finding(pipeline, severity, "position-topic", message_part, *kafka.authentication_flags)
        assert "kafka-acls.sh" in finding.fix
        return finding

    kafka.revoke()
    expect_topic_finding("problem", "authorization")
    kafka.grant("TOPIC", topic, "DESCRIBE")
    expect_topic_finding("problem", "authorization")
    kafka.grant("TOPIC", topic, "CREATE")
    assert "kafka-topics.sh" in expect_topic_finding("warning", "cannot be tested until the topic exists").fix
    assert not kafka.list_partitions(topic)

    kafka.create_topic(topic, partitions=1, config={"cleanup.policy": "compact"})
    expect_topic_finding("problem", "authorization")
    kafka.grant("TOPIC", topic, "READ")
    expect_topic_finding("warning", "without DescribeConfigs")
    kafka.grant("TOPIC", topic, "DESCRIBE_CONFIGS")
    expect_topic_finding("problem", "authorization")
    kafka.grant("TOPIC", topic, "WRITE")
    wait_until_check_passes(pipeline, "position-topic", *kafka.authentication_flags)
    assert kafka.get_end_offsets(topic) == [0]
