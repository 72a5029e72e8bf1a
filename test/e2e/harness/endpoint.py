"""A relay's HTTP endpoint, as its clients use it."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from harness.kafka import Kafka
from harness.pipeline import Pipeline
from harness.server import HOST, reserve_port
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until


@dataclass
class Response:
    code: int
    text: str
    headers: HTTPMessage


class Endpoint:
    """Starts a relay with --http."""

    def __init__(self, pipeline: Pipeline, *flags: str, **launch_options: Any) -> None:
        self.port = reserve_port()
        self.address = f"{HOST}:{self.port}"
        self.relay = pipeline.launch("run", "--http", self.address, *flags, **launch_options)
        wait_until("the relay to listen", lambda: "serving HTTP" in self.relay.stderr)

    def get(self, path: str, method: str = "GET", seconds: float = DEFAULT_TIMEOUT_SECONDS) -> Response:
        connection = HTTPConnection(HOST, self.port, timeout=seconds)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return Response(response.status, response.read().decode(), response.headers)
        finally:
            connection.close()

    def get_status(self) -> dict[str, Any]:
        return json.loads(self.get("/status").text)

    def get_metrics(self) -> dict[str, float]:
        """Returns the value of each series, keyed by its name and labels without the `walrelay_` prefix."""
        samples = [line.rpartition(" ") for line in self.get("/metrics").text.split("\n")[:-1] if line[0] != "#"]
        values = {series.removeprefix("walrelay_"): float(value) for series, _, value in samples}
        assert len(values) == len(samples), "a series is repeated"
        return values

    def wait_for_state(self, state: str) -> dict[str, Any]:
        return wait_until(f"the state {state}", lambda: (status := self.get_status())["state"] == state and status)

    def wait_for_metric(self, series: str, value: float) -> None:
        wait_until(f"{series} to be {value}", lambda: self.get_metrics().get(series) == value)

    def wait_for_lag(self, seconds: float) -> float:
        return wait_until(
            f"a lag of {seconds} s", lambda: (lag := self.get_metrics()["lag_seconds"]) >= seconds and lag
        )

    def get_blocked_causes(self) -> list[str]:
        return [
            series.split('"')[1] for series, on in self.get_metrics().items() if series.startswith("blocked{") and on
        ]


def commit_offset(kafka: Kafka, group: str, topic: str, offset: int) -> None:
    """Commits `offset` for partition 0 of `topic`, as a consumer in `group` would."""
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": group})
    try:
        consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
    finally:
        consumer.close()
