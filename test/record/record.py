"""Runs real Debezium on the named parity cases, or on all of them, and rewrites the records in their files."""

import re
import subprocess
import sys
import time
from pathlib import Path

from harness.connect import Connect
from harness.kafka import Kafka
from harness.parity import CASES, RECORDED_PARTITIONS, Json, ParityRun, load_case, save_case
from harness.postgres import Postgres
from harness.slot import Slot
from harness.wait import wait_until

MIN_JAVA_VERSION = 19  # Earlier versions print some doubles with more digits.
IDLE_TIMEOUT_SECONDS = 1.5


def get_java_version() -> int:
    return int(re.search(r"\d+", subprocess.check_output(["java", "--version"], text=True))[0])


def wait_for_walsender(parity_run: ParityRun, connect: Connect, condition: str) -> None:
    """Waits until Debezium's walsender meets the SQL `condition`, or its task fails."""
    slot = Slot(parity_run.database, parity_run.database.name)
    wait_until(condition, lambda: slot.get(f"state = 'streaming' AND {condition}") or connect.get_failure(slot.name))


def apply_and_read_records(parity_run: ParityRun, connect: Connect, changes: list[str]) -> list[Json]:
    """Returns the records once they stop arriving, because Debezium does not signal that it has sent everything."""
    parity_run.apply(changes)
    wait_for_walsender(parity_run, connect, f"write_lsn - '0/0' >= {parity_run.database.get_wal_position()}")
    previous_records, records = None, parity_run.read_records()
    while records != previous_records:
        time.sleep(IDLE_TIMEOUT_SECONDS)
        previous_records, records = records, parity_run.read_records()
    return records


def record_case(case: Json, parity_run: ParityRun, connect: Connect) -> None:
    name = parity_run.database.name
    valid_change_count = len(case["changes"]) - ("debezium_corrupts" in case)
    connect.add(name, parity_run.config)
    wait_for_walsender(parity_run, connect, "true")
    case["records"] = apply_and_read_records(parity_run, connect, case["changes"][:valid_change_count])
    if corrupted_changes := case["changes"][valid_change_count:]:
        for record in apply_and_read_records(parity_run, connect, corrupted_changes):
            if record not in case["records"]:
                print(f"  not stored: {record}")
    if failure := connect.get_failure(name):
        case["debezium_fails"] = failure
    else:
        case.pop("debezium_fails", None)
    connect.remove(name)


def main(names: list[str]) -> None:
    case_paths: dict[str, Path] = {path.stem: path for path in CASES}
    if unknown_names := [name for name in names if name not in case_paths]:
        sys.exit(f"no such case: {', '.join(unknown_names)}")
    if get_java_version() < MIN_JAVA_VERSION:
        sys.exit(f"recording needs Java {MIN_JAVA_VERSION} or later first on PATH")
    # Retention is disabled because some events have timestamps that are years old.
    broker_settings = {"num.partitions": RECORDED_PARTITIONS, "log.retention.ms": -1}
    with Postgres() as postgres, Kafka(settings=broker_settings) as kafka, Connect(kafka) as connect:
        for index, name in enumerate(names or case_paths):
            case = load_case(case_paths[name])
            database = postgres.create_database(f"case{index}")
            record_case(case, ParityRun(case, database, kafka), connect)
            database.drop()
            save_case(case_paths[name], case)
            print(f"{name}: {len(case['records'])} records", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
