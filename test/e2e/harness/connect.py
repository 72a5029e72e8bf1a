"""A temporary Kafka Connect worker with real Debezium. Its jars are fetched on first use."""

import json
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness.jars import get_classpath
from harness.kafka import FAST_STARTUP_JVM_FLAGS, Kafka
from harness.postgres import Database
from harness.server import HOST, Server
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

CONNECT_VERSION = "4.4.0"
DEBEZIUM_VERSION = "3.7.1.Final"
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
CONTEXT_HEADERS = "__debezium.context."
SHORT_INTERVAL_CONFIG = {
    "poll.interval.ms": "10",
    "status.update.interval.ms": "50",
}  # These do not affect the records.


def get_default_worker_config(kafka: Kafka) -> dict[str, str]:
    return {"bootstrap.servers": kafka.address, "key.converter": JSON_CONVERTER, "value.converter": JSON_CONVERTER}


def get_connection_properties(database: Database) -> dict[str, str]:
    """Returns the connector properties for `database` and a slot of the same name."""
    return {
        "database.hostname": HOST,
        "database.port": str(database.server.port),
        "database.user": "postgres",
        "database.password": "unused",
        "database.dbname": database.name,
        "slot.name": database.name,
    }


def write_properties(path: Path, settings: dict[str, Any]) -> None:
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


def write_config_files(directory: Path, connector: dict[str, str], worker: dict[str, str]) -> list[str]:
    """Saves both files, and returns the flags that give them to walrelay."""
    (directory / "connector.json").write_text(json.dumps({"name": "outbox", "config": connector}))
    write_properties(directory / "worker.properties", worker)
    return ["--config", str(directory / "connector.json"), "--worker-config", str(directory / "worker.properties")]


class Connect(Server):
    """Standalone, with the default converters. `connector`, which has a name, starts with the process."""

    def __init__(
        self, kafka: Kafka, jvm: list[str] = FAST_STARTUP_JVM_FLAGS, connector: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.kafka, self.jvm = kafka, jvm
        self.files = ["worker.properties"]
        if connector:
            self.files.append("connector.properties")
            write_properties(self.directory / "connector.properties", connector)

    def prepare(self) -> None:
        jars = get_classpath(
            f"debezium-{DEBEZIUM_VERSION}", [f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}"]
        )
        settings = {
            **get_default_worker_config(self.kafka),
            "listeners": f"http://{HOST}:{self.port}",
            "plugin.path": Path(jars).parents[1],
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": self.directory / "offsets",
        }
        write_properties(self.directory / "worker.properties", settings)

    def command(self) -> list[str]:
        modules = [f"org.apache.kafka:connect-{name}:{CONNECT_VERSION}" for name in ("runtime", "json", "transforms")]
        jars = get_classpath(f"connect-{CONNECT_VERSION}", [*modules, "org.slf4j:slf4j-simple:1.7.36"])
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        return ["java", *self.jvm, "-cp", jars, "-Duser.timezone=UTC", main, *self.files]

    def is_ready(self) -> bool:
        return super().is_ready() and self._request("GET", "/health")[0] == 200

    def _request(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        connection = HTTPConnection(HOST, self.port, timeout=DEFAULT_TIMEOUT_SECONDS)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        status, response = self._request(method, f"/connectors/{path}", body)
        assert status < 300, f"Connect responded to {method} {path} with {status}: {response.decode()}"
        return json.loads(response or "null")

    def add(self, name: str, config: dict[str, str], use_short_intervals: bool = True) -> None:
        self._call("PUT", f"{name}/config", {**config, **(SHORT_INTERVAL_CONFIG if use_short_intervals else {})})

    def remove(self, name: str) -> None:
        self._call("DELETE", name)

    def stop_connector(self, name: str) -> None:
        """Stops the connector and keeps its offsets. Pausing it would leave the slot active."""
        self._call("PUT", f"{name}/stop")
        wait_until(
            "the connector to stop", lambda: self._call("GET", f"{name}/status")["connector"]["state"] == "STOPPED"
        )

    def resume(self, name: str) -> None:
        self._call("PUT", f"{name}/resume")

    def get_failure(self, name: str) -> str | None:
        """The root exception, if the connector's task has failed."""
        traces = [task["trace"] for task in self._call("GET", f"{name}/status")["tasks"] if task["state"] == "FAILED"]
        return traces[0].rpartition("\nCaused by: ")[2].partition("\n")[0] if traces else None
