"""Measures the time from the end of a fault to the next record in Kafka. `make recovery` runs it."""

import argparse
import itertools
import signal
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.admin import AdminClient

from harness.fault_filters import BlackholeFilter
from harness.kafka import Kafka
from harness.pipeline import Pipeline
from harness.postgres import FAST, IMMEDIATE, Postgres, get_version
from harness.relay import Relay
from harness.wait import DEFAULT_TIMEOUT_SECONDS

OUTAGE_SECONDS = 3  # Long enough for the relay's retry delay to reach its cap.
MODES = {"default": [], "--exactly-once": ["--exactly-once"]}
# The measuring clients must not add delays of their own.
FAST_RETRY_SETTINGS = {
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 10,
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 10,
    "topic.metadata.refresh.fast.interval.ms": 10,
}
CONSUMER_SETTINGS = {
    "group.id": "recovery",
    "enable.auto.commit": False,
    "fetch.wait.max.ms": 10,
    "fetch.error.backoff.ms": 10,
}


def wait_and_get_time(condition: Callable[[], bool]) -> float:
    """Returns the monotonic time at which `condition` became true."""
    deadline = time.monotonic() + DEFAULT_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {DEFAULT_TIMEOUT_SECONDS} s")
        time.sleep(0.005)
    return time.monotonic()


class Trial:
    """A pipeline, and a read_committed consumer of its topic."""

    def __init__(self, pipeline: Pipeline, flags: list[str], cleanup: ExitStack) -> None:
        self.pipeline, self.flags, self.cleanup = pipeline, flags, cleanup
        pipeline.kafka.create_topic(pipeline.topic())

    def start_leader(self) -> Relay:
        leader = self.pipeline.start(*self.flags)
        self.pipeline.deliver()
        return leader

    def start_standby(self) -> None:
        self.pipeline.launch("run", *self.flags).wait_for_message("standby: ")

    def create_consumer(self) -> Consumer:
        kafka = self.pipeline.kafka
        consumer = self.cleanup.enter_context(
            closing(Consumer({**kafka.client_settings, **FAST_RETRY_SETTINGS, **CONSUMER_SETTINGS}))
        )
        consumer.assign(kafka.list_partitions(self.pipeline.prefix))
        return consumer

    def insert_probe(self) -> None:
        self.pipeline.insert(aggregate_id="'probe'")


def wait_for_probe(consumer: Consumer) -> float:
    def has_probe_arrived() -> bool:
        return any(message.key() == b"probe" for message in consumer.consume(100, 0) if not message.error())

    return wait_and_get_time(has_probe_arrived)


def measure_postgres_restart(stop_signal: signal.Signals, trial: Trial, outage_seconds: float) -> float:
    """Measures from the first connection that PostgreSQL accepts."""
    server, consumer = trial.pipeline.database.server, trial.create_consumer()
    trial.start_leader()
    server.stop(stop_signal)
    time.sleep(outage_seconds)
    server.launch()
    restart_time = wait_and_get_time(server.is_ready)
    trial.insert_probe()
    return wait_for_probe(consumer) - restart_time


def measure_kafka_restart(trial: Trial, outage_seconds: float) -> float:
    """Measures from the first metadata response that names a leader for every partition."""
    kafka, topic = trial.pipeline.kafka, trial.pipeline.topic()
    consumer, admin = trial.create_consumer(), AdminClient({**kafka.client_settings, **FAST_RETRY_SETTINGS})

    def has_partition_leaders() -> bool:
        try:
            partitions = admin.list_topics(topic, timeout=1).topics[topic].partitions
        except KafkaException:
            return False
        return bool(partitions) and all(partition.leader >= 0 for partition in partitions.values())

    trial.start_leader()
    [broker] = kafka.brokers
    broker.stop()
    trial.insert_probe()
    time.sleep(outage_seconds)
    broker.launch()
    restart_time = wait_and_get_time(has_partition_leaders)
    return wait_for_probe(consumer) - restart_time


def measure_leader_exit(stop_signal: signal.Signals, trial: Trial, outage_seconds: float) -> float:
    """Measures from the signal."""
    consumer, leader = trial.create_consumer(), trial.start_leader()
    trial.start_standby()
    time.sleep(outage_seconds % 1)
    signal_time = time.monotonic()
    leader.send(stop_signal).wait()
    trial.insert_probe()
    return wait_for_probe(consumer) - signal_time


def measure_unreachable_leader(trial: Trial, outage_seconds: float) -> float:
    """Measures from the moment the leader's connection to PostgreSQL starts to drop all traffic."""
    blackhole = trial.cleanup.enter_context(BlackholeFilter())
    trial.pipeline.intercept(blackhole, blackhole)
    consumer, leader = trial.create_consumer(), trial.start_leader()
    trial.pipeline.connect_directly()
    trial.start_standby()
    time.sleep(outage_seconds % 1)
    blackhole.begin()
    blackhole_time = time.monotonic()
    leader.kill()
    trial.insert_probe()
    return wait_for_probe(consumer) - blackhole_time


FAULTS = {
    "PostgreSQL restarts after a shutdown": partial(measure_postgres_restart, FAST),
    "PostgreSQL restarts after a crash": partial(measure_postgres_restart, IMMEDIATE),
    "Kafka restarts": measure_kafka_restart,
    "The leader is stopped": partial(measure_leader_exit, signal.SIGTERM),
    "The leader is killed": partial(measure_leader_exit, signal.SIGKILL),
    "The leader's host becomes unreachable": measure_unreachable_leader,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="measurements of each fault in each mode")
    parser.add_argument("--only", default="", help="measure only the faults whose names contain this text")
    arguments = parser.parse_args()
    names = (f"recovery{number}" for number in itertools.count())

    def measure_recovery(fault: Callable[[Trial, float], float], flags: list[str], run: int) -> float:
        with ExitStack() as cleanup:
            pipeline = Pipeline(postgres.create_database(next(names)), kafka, lambda *arguments: Relay(list(arguments)))
            cleanup.callback(pipeline.close)
            # Each run ends its outage at a different point of the relay's retry and poll intervals.
            return fault(Trial(pipeline, flags, cleanup), OUTAGE_SECONDS + run * 0.137)

    with Postgres() as postgres, Kafka() as kafka:
        print(f"Seconds to the next record: median (worst) of {arguments.runs} runs, PostgreSQL {get_version()}\n")
        print(f"| {'Fault':36} | " + " | ".join(f"{mode:14}" for mode in MODES) + " |")
        print(f"|{'-' * 38}|" + f"{'-' * 16}|" * len(MODES))
        for name, fault in FAULTS.items():
            if arguments.only in name:
                times = [
                    [measure_recovery(fault, flags, run) for run in range(arguments.runs)] for flags in MODES.values()
                ]
                cells = (f"{statistics.median(seconds):.2f} ({max(seconds):.2f})" for seconds in times)
                print(f"| {name:36} | " + " | ".join(f"{cell:14}" for cell in cells) + " |", flush=True)


if __name__ == "__main__":
    main()
