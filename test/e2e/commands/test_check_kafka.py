"""The findings of `check` about Kafka."""

import ctypes
import functools
import re
import signal
import subprocess

import pytest

from harness.findings import expect_finding, expect_until_fixed, run_check, wait_until_check_passes
from harness.kafka import Kafka
from harness.kafka_acls import AclKafka
from harness.kafka_authentication import get_bundled_librdkafka_environment
from harness.kafka_cluster import ThreeBrokerCluster
from harness.relay import PROGRAM

TWO_CERTIFICATES = "-----BEGIN CERTIFICATE-----\n" * 2


@pytest.fixture
def bundled_librdkafka_environment(tmp_path):
    return get_bundled_librdkafka_environment(tmp_path)


def test_missing_topic_is_warning_when_brokers_create_it(pipeline):
    pipeline.insert(aggregate_type="'invoice'")
    assert run_check(pipeline, "-X", "allow.auto.create.topics=false").get_severity("topics") == "problem"
    with expect_until_fixed(pipeline, "warning", "topics", "will create it with their defaults"):
        pipeline.kafka.create_topic(pipeline.topic("invoice"))


def test_missing_topic_is_ok_when_connector_file_creates_it(pipeline, connector):
    connector(**{"topic.creation.default.partitions": 2, "topic.creation.default.replication.factor": 1})
    pipeline.insert(aggregate_type="'invoice'")
    [finding] = run_check(pipeline).filter_by_id("topics")
    assert (finding.severity, "the relay will create" in finding.message) == ("ok", True)
    assert pipeline.kafka.list_partitions(pipeline.topic("invoice")) == []


def test_missing_topic_that_no_named_group_matches_is_ok_and_is_created(pipeline, connector):
    """As in Kafka Connect, the group `default` applies to every other topic, and its `exclude` has no effect."""
    connector(
        **{
            "topic.creation.default.partitions": 2,
            "topic.creation.default.replication.factor": 1,
            "topic.creation.default.exclude": ".*",
            "topic.creation.groups": "audit",
            "topic.creation.audit.include": "audit.*",
            "topic.creation.audit.partitions": 5,
        }
    )
    pipeline.insert(aggregate_type="'invoice'")
    [finding] = run_check(pipeline).filter_by_id("topics")
    assert (finding.severity, "the relay will create" in finding.message) == ("ok", True)
    pipeline.catch_up()
    assert len(pipeline.kafka.list_partitions(pipeline.topic("invoice"))) == 2


def test_row_with_nonexistent_partition_is_problem(pipeline, connector):
    connector(**{"transforms.outbox.table.fields.additional.placement": "target_partition:partition"})
    pipeline.sql("ALTER TABLE outbox ADD target_partition int")
    pipeline.insert(target_partition="3")
    with expect_until_fixed(pipeline, "problem", "topics", "specifies partition 3"):
        pipeline.kafka.add_partitions(pipeline.topic(), 4)


def test_replication_factor_below_min_insync_replicas_is_warning(pipeline):
    """The outbox is empty, so the topic is found through the --topic template."""
    pipeline.kafka.configure_topic(pipeline.topic(), "min.insync.replicas", "2")
    with expect_until_fixed(pipeline, "warning", "in-sync-replicas", "replication factor of 1") as finding:
        apply_topic_fix(pipeline.kafka, pipeline.topic(), finding)


def test_record_and_batch_sizes_are_compared_with_limits(pipeline):
    pipeline.kafka.configure_topic(pipeline.topic(), "max.message.bytes", "10000")
    finding = expect_finding(pipeline, "warning", "batch-size", "max.message.bytes=10000")
    wait_until_check_passes(pipeline, "batch-size", *re.search(r"(-X) (\S+)\.$", finding.fix).groups())

    pipeline.insert(payload="to_jsonb(repeat('x', 9800))")
    assert run_check(pipeline).get_severity("record-size") == "ok"
    pipeline.catch_up()
    pipeline.insert(payload="to_jsonb(repeat('x', 9950))")
    assert "too large" in pipeline.expect_blocked()
    assert run_check(pipeline, "-X", "compression.type=zstd").get_severity("record-size") == "warning"
    with expect_until_fixed(pipeline, "problem", "record-size", "max.message.bytes is 10000"):
        pipeline.kafka.configure_topic(pipeline.topic(), "max.message.bytes", "20000")
    expect_finding(pipeline, "problem", "record-size", "message.max.bytes is 5000", "-X", "message.max.bytes=5000")


def test_null_key_for_compacted_topic_is_problem(pipeline):
    pipeline.kafka.configure_topic(pipeline.topic(), "cleanup.policy", "compact")
    pipeline.insert(aggregate_id="NULL")
    with expect_until_fixed(pipeline, "problem", "compaction", "key is NULL") as finding:
        apply_topic_fix(pipeline.kafka, pipeline.topic(), finding)


def test_uncompacted_position_topic_is_warning(pipeline):
    topic = pipeline.get_checkpoint_topic()
    assert topic in run_check(pipeline).filter_by_id("position-topic")[0].message
    pipeline.kafka.create_topic(topic, partitions=1)
    with expect_until_fixed(pipeline, "warning", "position-topic", "not compacted") as finding:
        apply_topic_fix(pipeline.kafka, topic, finding)


def test_gap_is_problem_until_slot_recover(pipeline):
    pipeline.catch_up()
    assert run_check(pipeline).get_severity("gap") == "ok"
    pipeline.insert()
    pipeline.slot.advance()
    with expect_until_fixed(pipeline, "problem", "gap", pipeline.slot.name) as finding:
        assert "walrelay slot recover" in finding.fix
        pipeline.recover()


def test_checkpoint_none_skips_the_checkpoint_checks(pipeline):
    report = run_check(pipeline, "--checkpoint", "none")
    assert (report.get_severity("position-topic"), report.get_severity("gap")) == (None, None)


@pytest.mark.parametrize(
    ("setting", "fixed_version"),
    [("sasl.mechanism=SCRAM-SHA-512", "2.6.1"), (f"ssl.certificate.pem={TWO_CERTIFICATES}", "2.8.0")],
    ids=["SCRAM", "chain"],
)
def test_librdkafka_with_authentication_bug_is_reported(
    pipeline, bundled_librdkafka_environment, setting, fixed_version
):
    """Without security.protocol the client does not authenticate, so a plaintext broker is sufficient."""
    assert_librdkafka_finding(fixed_version, run_check(pipeline, "-X", setting))
    wait_until_check_passes(pipeline, "librdkafka", "-X", setting, env=bundled_librdkafka_environment)


@pytest.mark.slow
def test_fixes_resolve_each_authentication_and_acl_finding(new_pipeline, cleanup, bundled_librdkafka_environment):
    kafka = AclKafka()
    kafka.settings |= {"auto.create.topics.enable": "false", "connections.max.reauth.ms": 3_600_000}
    pipeline = new_pipeline(kafka=cleanup.enter_context(kafka))
    pipeline.insert()
    pipeline.insert(aggregate_type="'invoice'")
    finding = expect_finding(
        pipeline, "problem", "kafka-login", "uthentication", *kafka.authentication_flags, "-X", "sasl.password=wrong"
    )
    assert "wrong" not in finding.message
    wait_until_check_passes(pipeline, "kafka-login", *kafka.authentication_flags)
    scram_report = run_check(pipeline, *kafka.authentication_flags, "-X", "sasl.mechanism=SCRAM-SHA-256")
    assert_librdkafka_finding("2.6.1", scram_report, "problem")

    denied = expect_finding(
        pipeline, "problem", "topics", f'"{pipeline.topic()}": Broker: Topic authorization', *kafka.authentication_flags
    )
    assert "Write and Describe" in denied.fix
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    expect_finding(
        pipeline, "warning", "topics", "unknown whether the brokers will create it", *kafka.authentication_flags
    )
    assert (
        "DescribeConfigs"
        in expect_finding(pipeline, "warning", "topics", "cannot be read", *kafka.authentication_flags).fix
    )
    kafka.grant("TOPIC", pipeline.prefix, "DESCRIBE_CONFIGS")
    kafka.grant("BROKER", "kafka-cluster", "DESCRIBE_CONFIGS")
    with expect_until_fixed(
        pipeline, "problem", "topics", "the brokers will not create it", *kafka.authentication_flags
    ):
        kafka.create_topic(pipeline.topic("invoice"))
    with expect_until_fixed(pipeline, "problem", "position-topic", "authorization", *kafka.authentication_flags):
        kafka.grant("TOPIC", "walrelay.position.", "READ", "WRITE", "DESCRIBE_CONFIGS")
        kafka.create_topic(pipeline.get_checkpoint_topic(), partitions=1, config={"cleanup.policy": "compact"})

    assert_librdkafka_finding("2.2.0", run_check(pipeline, *kafka.authentication_flags))
    wait_until_check_passes(pipeline, "librdkafka", *kafka.authentication_flags, env=bundled_librdkafka_environment)


@pytest.mark.slow
def test_in_sync_replicas_are_checked_on_three_brokers(new_pipeline, cleanup):
    kafka = cleanup.enter_context(ThreeBrokerCluster())
    pipeline = new_pipeline(kafka=kafka)
    kafka.configure_topic(pipeline.topic(), "min.insync.replicas", "1")
    with expect_until_fixed(pipeline, "warning", "in-sync-replicas", "lost with one broker") as finding:
        apply_topic_fix(kafka, pipeline.topic(), finding)
    kafka.configure_topic(pipeline.topic(), "min.insync.replicas", "3")
    with kafka.remove_broker(kafka.brokers[2], signal.SIGTERM):
        assert (
            "Restore the brokers"
            in expect_finding(pipeline, "problem", "in-sync-replicas", "has 2 in-sync replicas").fix
        )
    wait_until_check_passes(pipeline, "in-sync-replicas")


def apply_topic_fix(kafka: Kafka, topic, finding):
    kafka.configure_topic(topic, *re.search(r"[Ss]et (\S+)=(\S+) on the topic", finding.fix).groups())


@functools.cache
def get_linked_librdkafka_version():
    """Queries the library that the dynamic linker resolves for walrelay, independently of walrelay's output."""
    dependencies = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True).stdout
    library = ctypes.CDLL(re.search(r"librdkafka\S* => (\S+)", dependencies)[1])
    version = library.rd_kafka_version()
    return (version >> 24, version >> 16 & 0xFF, version >> 8 & 0xFF)


def assert_librdkafka_finding(fixed_version, report, severity="warning"):
    """Requires `severity` if the linked librdkafka is older than `fixed_version`, and otherwise an "ok" finding."""
    linked_version = get_linked_librdkafka_version()
    [finding] = report.filter_by_id("librdkafka")
    assert finding.message.startswith("librdkafka {}.{}.{}".format(*linked_version))
    if linked_version < tuple(int(part) for part in fixed_version.split(".")):
        assert finding.severity == severity
        assert f"librdkafka {fixed_version} or later" in finding.fix
    else:
        assert (finding.severity, finding.fix) == ("ok", None)
