"""Cases recorded from Debezium, one file each in debezium_cases/. `make record` rewrites their `records`.

config              the connector, without connection keys
setup, changes      SQL for before and after the first start, one transaction an entry
records             what Debezium sent, by topic and partition; one without a key has no fixed partition or order
debezium_fails      the exception that stopped it after those records
debezium_corrupts   what it gets wrong in the last change, whose records are therefore left out
walrelay_adds       the true records that walrelay sends beyond Debezium's
walrelay_refuses    its exit code and words of its message; with "at_start", it sends none of the records
varies              regular expressions for bytes that change from run to run, which are stored as *
postgres_from       the oldest major version that runs the SQL

Of two headers with one name, only the last is seen.
"""

import base64
import json
import re
import time
from pathlib import Path
from typing import Any

from harness.connect import CONTEXT_HEADERS, get_connection_properties
from harness.kafka import Kafka, Record
from harness.postgres import Database

Json = dict[str, Any]

CASES = sorted((Path(__file__).parents[1] / "debezium_cases").glob("*.json"))
RECORDED_PARTITIONS = 12


def load_case(path: Path) -> Json:
    return json.loads(path.read_bytes())


def save_case(path: Path, case: Json) -> None:
    """One record a line, so that a new recording gives a readable diff."""

    def format_member(name: str, value: Any) -> str:
        if name in ("records", "walrelay_adds") and value:
            return "[\n" + ",\n".join(f"    {json.dumps(record, ensure_ascii=False)}" for record in value) + "\n  ]"
        return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\n  ")

    members = ",\n".join(f'  "{name}": {format_member(name, value)}' for name, value in case.items())
    path.write_bytes(f"{{\n{members}\n}}\n".encode())


def sort_records(records: list[Json]) -> list[Json]:
    def get_sort_key(record: Json) -> tuple:
        keyless = record["partition"] is None
        return (record["topic"], -1, json.dumps(record)) if keyless else (record["topic"], record["partition"], "")

    return sorted(records, key=get_sort_key)


def _encode_for_case_file(data: bytes | None, varies: list[str]) -> str | Json | None:
    for pattern in varies:
        data = data and re.sub(pattern.encode(), b"*", data)
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


class ParityRun:
    """One case, set up in an empty database. A last transform adds a unique prefix to its topics."""

    def __init__(self, case: Json, database: Database, kafka: Kafka) -> None:
        self.database = database
        self.kafka = kafka
        self.prefix = f"{database.name}."
        self.varies = case.get("varies", [])
        self.start_time = time.time()
        self.config = {
            **case["config"],
            **get_connection_properties(database),
            "transforms": case["config"]["transforms"] + ",isolate",
            "transforms.isolate.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.isolate.regex": "(.*)",
            "transforms.isolate.replacement": self.prefix + "$1",
        }
        self.apply(case["setup"])

    def apply(self, transactions: list[str]) -> None:
        for statements in transactions:
            self.database.sql(statements)

    def create_topics(self, records: list[Json]) -> None:
        """Creates the recorded topics, unless the connector creates them. Old events must not expire."""
        if "topic.creation.default.partitions" not in self.config:
            for topic in {record["topic"] for record in records}:
                self.kafka.create_topic(self.prefix + topic, RECORDED_PARTITIONS, {"retention.ms": "-1"})

    def read_records(self) -> list[Json]:
        return sort_records([self._describe(record) for record in self.kafka.read(self.prefix)])

    def _describe(self, record: Record) -> Json:
        described = {
            "topic": record.topic.removeprefix(self.prefix),
            "partition": None if record.key is None else record.partition,
            "key": _encode_for_case_file(record.key, []),
            "value": _encode_for_case_file(record.value, self.varies),
            "headers": [
                [k, _encode_for_case_file(v, self.varies)]
                for k, v in record.headers.items()
                if not k.startswith(CONTEXT_HEADERS)
            ],
        }
        if any(key.endswith(".table.field.event.timestamp") for key in self.config):
            sent_now = self.start_time <= record.timestamp_ms / 1000 <= time.time()
            described["timestamp"] = "now" if sent_now else record.timestamp_ms
        return described
