"""A cluster of three brokers, of which a test can stop one."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException

from harness.kafka import Broker, Kafka
from harness.wait import wait_until


class ThreeBrokerCluster(Kafka):
    def __init__(self) -> None:
        super().__init__(3, {"broker.session.timeout.ms": 6000, "broker.heartbeat.interval.ms": 1000})

    def get_leader(self, topic: str, partition: int = 0) -> Broker:
        def find_leaders() -> list[Broker]:
            return [
                b
                for b in self.brokers
                for p in self._list_partition_metadata(topic)
                if (p.id, p.leader) == (partition, b.node_id)
            ]

        return wait_until("a leader", find_leaders)[0]

    def wait_until_in_sync(self, replicas: int = 3, prefix: str = "") -> None:
        wait_until(
            f"{replicas} replicas in sync",
            lambda: {len(p.isrs) for p in self._list_partition_metadata(prefix)} == {replicas},
        )

    @contextmanager
    def remove_broker(self, broker: Broker, stop_signal: signal.Signals) -> Iterator[None]:
        """Sends SIGTERM, SIGKILL or SIGSTOP to `broker`. Afterwards restores it and waits for replication."""
        broker.process.send_signal(stop_signal)
        try:
            yield
        finally:
            if stop_signal == signal.SIGSTOP:
                broker.process.send_signal(signal.SIGCONT)
            else:
                broker.stop(stop_signal)
                broker.start()
            self.wait_until_in_sync()

    def _list_partition_metadata(self, prefix: str) -> list:
        try:
            topics = self.admin.list_topics(timeout=2).topics
        except KafkaException:  # The request went to the stopped broker.
            return []
        return [p for name, topic in topics.items() if name.startswith(prefix) for p in topic.partitions.values()]
