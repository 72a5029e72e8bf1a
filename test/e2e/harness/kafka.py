"""A temporary Apache Kafka cluster in KRaft mode, with functions to administer and read it."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from harness.jars import get_kafka_classpath
from harness.server import HOST, Server, reserve_port
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

CLUSTER_ID = "d2FscmVsYXktdGVzdHMwMQ"
FAST_STARTUP_JVM_FLAGS = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
PARTITIONS = 3


@dataclass(frozen=True)
class Record:
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes | None]
    timestamp_ms: int = 0

    @classmethod
    def from_message(cls, message: Message) -> Self:
        headers = dict(message.headers() or [])
        return cls(
            message.topic(), message.partition(), message.key(), message.value(), headers, message.timestamp()[1]
        )

    @property
    def id(self) -> str:
        return self.headers["id"].decode()


class Broker(Server):
    """One node, both broker and controller."""

    def __init__(self, node_id: int) -> None:
        super().__init__()
        self.node_id = node_id
        self.address = f"{HOST}:{self.port}"
        self.controller_address = f"{HOST}:{reserve_port()}"
        self.java = [
            "java",
            *FAST_STARTUP_JVM_FLAGS,
            "-cp",
            get_kafka_classpath(),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ]

    def format(self, cluster_settings: dict[str, Any]) -> None:
        settings = {
            "node.id": self.node_id,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self.controller_address}",
            "log.dirs": self.directory / "data",
            **cluster_settings,
        }
        (self.directory / "server.properties").write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        self.run([*self.java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", "server.properties"])

    def command(self) -> list[str]:
        return [*self.java, "kafka.Kafka", "server.properties"]


class Kafka:
    """`with` starts the cluster. Every topic is replicated to all brokers, and created on first use."""

    def __init__(self, size: int = 1, settings: dict[str, Any] | None = None) -> None:
        self.brokers = [Broker(node_id) for node_id in range(1, size + 1)]
        self.address = ",".join(broker.address for broker in self.brokers)
        self.client_settings = {"bootstrap.servers": self.address, "log_level": 0}
        self.settings = {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{b.node_id}@{b.controller_address}" for b in self.brokers),
            "num.partitions": PARTITIONS,
            "default.replication.factor": size,
            "min.insync.replicas": size // 2 + 1,
            "offsets.topic.replication.factor": size,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": size // 2 + 1,
            "transaction.state.log.num.partitions": 1,
            "log.cleaner.dedupe.buffer.size": 2 << 20,
            **(settings or {}),
        }

    def __enter__(self) -> Self:
        try:
            for broker in self.brokers:
                broker.format(self.settings)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.admin = None
        for broker in self.brokers:
            broker.close()

    def start(self) -> None:
        for broker in self.brokers:
            broker.launch()  # All at once, since none gets ready without a quorum.
        for broker in self.brokers:
            broker.wait_until(broker.is_ready)
        self.admin = AdminClient(self.client_settings)
        wait_until(
            "every broker",
            lambda: len(self.admin.list_topics(timeout=DEFAULT_TIMEOUT_SECONDS).brokers) == len(self.brokers),
        )

    @contextmanager
    def stop_brokers(self) -> Iterator[None]:
        for broker in self.brokers:
            broker.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def suspend_process(self) -> Iterator[None]:
        """Suspends every broker with SIGSTOP: connections stay open without responses. Faster than `stop_brokers`."""
        for broker in self.brokers:
            broker.process.send_signal(signal.SIGSTOP)
            # The broker's threads keep responding until each has received the signal.
            os.waitid(os.P_PID, broker.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        try:
            yield
        finally:
            for broker in self.brokers:
                broker.process.send_signal(signal.SIGCONT)

    def list_partitions(self, prefix: str) -> list[TopicPartition]:
        topics = self.admin.list_topics(timeout=DEFAULT_TIMEOUT_SECONDS).topics
        return [
            TopicPartition(name, partition, 0)  # Looking up the first offset would add half a second to each read.
            for name, topic in topics.items()
            if name.startswith(prefix)
            for partition in topic.partitions
        ]

    def create_topic(self, name: str, partitions: int = PARTITIONS, config: dict[str, str] | None = None) -> None:
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        wait_until(f"topic {name}", lambda: any(partition.topic == name for partition in self.list_partitions(name)))

    def configure_topic(self, name: str, key: str, value: str) -> None:
        change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", name, incremental_configs=[change])
        self.admin.incremental_alter_configs([topic])[topic].result()

    def get_topic_config(self, name: str, key: str) -> str:
        topic = ConfigResource("topic", name)
        return self.admin.describe_configs([topic])[topic].result()[key].value

    def delete_topic(self, name: str) -> None:
        self.admin.delete_topics([name])[name].result()
        wait_until(
            f"topic {name} to be deleted",
            lambda: all(partition.topic != name for partition in self.list_partitions(name)),
        )

    def add_partitions(self, name: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(name, partitions)])[name].result()

    def write(self, topic: str, key: bytes, *values: bytes) -> None:
        errors = []
        producer = Producer({**self.client_settings, "on_delivery": lambda error, _: errors.append(error)})
        for value in values:
            producer.produce(topic, value, key)
        producer.flush(DEFAULT_TIMEOUT_SECONDS)
        assert errors == [None] * len(values)

    def get_end_offsets(self, prefix: str, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED) -> list[int]:
        """Returns the end offset of each partition of the topics with `prefix`."""
        latest = {partition: OffsetSpec.latest() for partition in self.list_partitions(prefix)}

        def list_offsets() -> list[list[int]]:
            futures = self.admin.list_offsets(
                latest, isolation_level=isolation, request_timeout=DEFAULT_TIMEOUT_SECONDS
            )
            try:
                return [[futures[partition].result().offset for partition in sorted(futures, key=_get_sort_key)]]
            except KafkaException as failure:  # A new partition is listed before its leader has opened it.
                if failure.args[0].code() != KafkaError.NOT_LEADER_FOR_PARTITION:
                    raise
                return []

        return wait_until("every partition's leader", list_offsets)[0]

    def wait_for_open_transactions(self, prefix: str) -> None:
        """A commit is acknowledged before its markers are written, and until then readers do not see its records."""

        def have_transactions_ended() -> bool:
            try:
                written = self.get_end_offsets(prefix)
                return all(
                    map(int.__ge__, self.get_end_offsets(prefix, IsolationLevel.READ_COMMITTED), written, strict=False)
                )
            except KafkaException:  # A leader is changing.
                return False

        wait_until("Kafka's transactions to end", have_transactions_ended)

    def read(self, prefix: str, isolation: str = "read_committed") -> list[Record]:
        """Returns all records of the topics with `prefix`, sorted by topic, partition and offset."""
        partitions = self.list_partitions(prefix)
        if not partitions:
            return []
        group_config = {"group.id": "tests", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        fetch_config = {"fetch.wait.max.ms": 10, "fetch.error.backoff.ms": 10, "fetch.queue.backoff.ms": 10}
        consumer = Consumer(
            {
                **self.client_settings,
                **group_config,
                **fetch_config,
                "isolation.level": isolation,
                "enable.partition.eof": True,
            }
        )
        try:
            consumer.assign(partitions)
            records = list(_read_to_end(consumer, {(p.topic, p.partition) for p in partitions}))
        finally:
            consumer.close()
        return sorted(records, key=lambda record: (record.topic, record.partition))


def _get_sort_key(partition: TopicPartition) -> tuple[str, int]:
    return partition.topic, partition.partition


def _read_to_end(consumer: Consumer, unread: set[tuple[str, int]]) -> Iterator[Record]:
    while unread:
        message = consumer.poll(DEFAULT_TIMEOUT_SECONDS)
        if message is None:
            raise TimeoutError(f"waited {DEFAULT_TIMEOUT_SECONDS} s for the end of {sorted(unread)}")
        if not (error := message.error()):
            yield Record.from_message(message)
        elif error.code() == KafkaError._PARTITION_EOF:
            unread.discard((message.topic(), message.partition()))
        elif error.fatal():
            raise KafkaException(error)
