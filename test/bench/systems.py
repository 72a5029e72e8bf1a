"""The systems that are benchmarked, and the settings of the servers that they run against."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workload import MAX_RECORD_BYTES, Backlog, Workload, exit_unless

from harness.connect import Connect, get_connection_properties, get_default_worker_config, write_config_files
from harness.connector import OUTBOX_CONNECTOR
from harness.kafka import FAST_STARTUP_JVM_FLAGS, Kafka
from harness.relay import PROGRAM
from harness.server import get_clean_environment
from harness.slot import Slot

POSTGRES_SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "20GB", "autovacuum": "off"}
STOCK_HEAP, TUNED_HEAP = ["-Xms256m", "-Xmx2g"], ["-Xms2g", "-Xmx2g"]
# With these properties Debezium sends the same records as walrelay does by default.
BASE_CONNECTOR_CONFIG = {
    **OUTBOX_CONNECTOR,
    "plugin.name": "pgoutput",
    "publication.name": "walrelay",
    "publication.autocreate.mode": "disabled",
    "snapshot.mode": "no_data",
    "transforms.outbox.table.fields.additional.placement": "type:header:eventType",
}
COMMON_TUNING = {
    "extended.headers.enabled": "false",
    "statistics.metrics.enabled": "false",
    "producer.override.enable.idempotence": "true",
    "producer.override.max.in.flight.requests.per.connection": "5",
}
LATENCY_TUNING = {**COMMON_TUNING, "poll.interval.ms": "1", "producer.override.linger.ms": "0"}


def get_throughput_tuning(workload: Workload) -> dict[str, str]:
    queue_size = min(262_144, (512 << 20) // workload.payload_bytes)  # At most a quarter of the heap.
    return {
        **COMMON_TUNING,
        "poll.interval.ms": "10",
        "max.batch.size": str(queue_size // 8),
        "max.queue.size": str(queue_size),
        "producer.override.linger.ms": "50",
        "producer.override.batch.size": "262144",
        "producer.override.buffer.memory": "268435456",
        "producer.override.max.request.size": str(MAX_RECORD_BYTES),
    }


def enable_full_jit(kafka: Kafka) -> Kafka:
    """Removes the tests' JVM flags, which shorten startup by disabling the optimizing JIT compiler."""
    for broker in kafka.brokers:
        broker.java = [flag for flag in broker.java if flag not in FAST_STARTUP_JVM_FLAGS] + ["-Xms1g", "-Xmx1g"]
    return kafka


def build_connector_config(backlog: Backlog, slot: Slot, connector_properties: dict[str, str]) -> dict[str, str]:
    names = {"name": slot.name, "slot.name": slot.name, "topic.prefix": slot.name}
    topic = {"transforms.outbox.route.topic.replacement": backlog.topic_template}
    return {
        **BASE_CONNECTOR_CONFIG,
        **get_connection_properties(backlog.database),
        **names,
        **topic,
        **connector_properties,
    }


@dataclass
class RelayProcess:
    pid: int
    check_health: Callable[[], None]  # Ends the benchmark, with the reason, if the relay has failed.

    def get_cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # clock_getcpuclockid, which Python lacks.

    def get_memory_megabytes(self, status_field: str) -> float:
        return int(re.search(rf"{status_field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) * 1024 / 1e6


@dataclass
class Walrelay:
    flags: list[str] = field(default_factory=list)
    connector_properties: dict[str, str] | None = None  # When set, walrelay reads a connector file with these.
    libpq_parameters: dict[str, Any] = field(default_factory=dict)  # Override those of the database's URI.
    brokers: str | None = None
    program: Path = PROGRAM

    @contextmanager
    def run(self, backlog: Backlog, slot: Slot) -> Iterator[RelayProcess]:
        database = backlog.database.uri() + "".join(f"&{key}={value}" for key, value in self.libpq_parameters.items())
        brokers = self.brokers or backlog.kafka.address
        connection_flags = ["--database", database, "--brokers", brokers, "--slot", slot.name]
        with tempfile.TemporaryDirectory() as directory, (log := Path(directory, "log")).open("w") as output:
            routing_flags = ["--topic", backlog.topic_template]
            if self.connector_properties is not None:
                routing_flags = write_config_files(
                    Path(directory),
                    build_connector_config(backlog, slot, self.connector_properties),
                    get_default_worker_config(backlog.kafka),
                )
            command = [self.program, "run", *connection_flags, *routing_flags, *self.flags]
            with subprocess.Popen(command, stderr=output, env=get_clean_environment()) as process:

                def check_health() -> None:
                    text = log.read_text()
                    exit_unless(process.poll() is None and "blocked:" not in text, f"walrelay failed:\n{text}")

                try:
                    yield RelayProcess(process.pid, check_health)
                finally:
                    process.kill()


@dataclass
class Debezium:
    """A connector in a worker that is already running, so JIT-compiled code is kept between measurements."""

    worker: Connect
    connector_properties: dict[str, str]

    @contextmanager
    def run(self, backlog: Backlog, slot: Slot) -> Iterator[RelayProcess]:
        def check_health() -> None:
            failure = self.worker.get_failure(slot.name)
            exit_unless(not failure, f"Debezium failed: {failure}")

        Path(f"/proc/{self.worker.process.pid}/clear_refs").write_text("5")  # Resets VmHWM.
        self.worker.add(
            slot.name, build_connector_config(backlog, slot, self.connector_properties), use_short_intervals=False
        )
        yield RelayProcess(self.worker.process.pid, check_health)
        self.worker.remove(slot.name)


@dataclass
class ColdDebezium:
    """A new worker that starts with its connector."""

    heap: list[str]
    connector_properties: dict[str, str]

    @contextmanager
    def run(self, backlog: Backlog, slot: Slot) -> Iterator[RelayProcess]:
        worker = Connect(backlog.kafka, self.heap, build_connector_config(backlog, slot, self.connector_properties))
        try:
            worker.prepare()
            worker.launch()
            yield RelayProcess(
                worker.process.pid, lambda: exit_unless(worker.process.poll() is None, worker.log.read_text())
            )
        finally:
            worker.close()


System = Walrelay | Debezium | ColdDebezium
