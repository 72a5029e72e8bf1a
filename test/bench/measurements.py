"""Each function times one run, and exits unless exactly the expected records arrived."""

import json
import math
import resource
import subprocess
import time

from systems import RelayProcess, System
from workload import Backlog, exit_unless

from harness.postgres import get_program_path
from harness.server import get_clean_environment
from harness.slot import Slot
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

Metrics = dict[str, float]

CLIENT_COUNT = 4
WARM_UP_FRACTION = 0.25
IDLE_SECONDS = 2


def _wait_for_reader(slot: Slot, process: RelayProcess) -> None:
    start_time = time.monotonic()
    with slot.database.connect() as connection:
        # walrelay reads a backlog from a temporary copy of the slot.
        query = """SELECT bool_or(active) FROM pg_replication_slots
            WHERE slot_name = %s OR temporary AND database = current_database()"""
        while not connection.execute(query, [slot.name]).fetchone()[0]:
            time.sleep(0.002)
            if time.monotonic() - start_time > DEFAULT_TIMEOUT_SECONDS:
                process.check_health()
                raise SystemExit("nothing read the slot")


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _check_record_count(actual: int, expected: int) -> None:
    exit_unless(actual == expected, f"{actual} records arrived for {expected} events")


def measure_drain(
    backlog: Backlog, system: System, is_transactional: bool = False, expected_bytes: bytes = b""
) -> Metrics:
    """Measures from the first read of the slot to the last record. A record must contain `expected_bytes`."""
    event_count = backlog.workload.event_count
    positions, initial_count = backlog.get_end_offsets(), backlog.count_offsets()
    with backlog.copy_slot() as slot, system.run(backlog, slot) as process:
        _wait_for_reader(slot, process)
        start_time, cpu_seconds = time.monotonic(), process.get_cpu_seconds()
        backlog.wait_until_delivered(initial_count + event_count, process.check_health)
        end_time, last_count = time.monotonic(), backlog.count_offsets()
        # Transaction markers occupy offsets, so the last transaction may not have been committed yet.
        while is_transactional and slot.get_confirmed_lsn() < backlog.end_lsn:
            process.check_health()
            time.sleep(0.01)
            if (count := backlog.count_offsets()) > last_count:
                end_time, last_count = time.monotonic(), count
        cpu_seconds, peak_mb = process.get_cpu_seconds() - cpu_seconds, process.get_memory_megabytes("VmHWM")
    if is_transactional:
        backlog.kafka.wait_for_open_transactions(f"{backlog.database.name}.")
    _check_record_count(
        backlog.count_records_from(positions) if is_transactional else backlog.count_offsets() - initial_count,
        event_count,
    )
    exit_unless(
        not expected_bytes or expected_bytes in backlog.read_sample_from(positions),
        f"the records have no {expected_bytes.decode()}",
    )
    return {
        "events_per_second": event_count / (end_time - start_time),
        "cpu_us": cpu_seconds / event_count * 1e6,
        "peak_mb": peak_mb,
    }


def measure_pg_recvlogical(backlog: Backlog) -> Metrics:
    """Measures pg_recvlogical writing to /dev/null. It sends no records, so the server's statistics are checked."""
    workload = backlog.workload
    end_lsn = backlog.database.value("SELECT ('0/0'::pg_lsn + %s::numeric)::text", backlog.end_lsn)
    with backlog.copy_slot() as slot:
        command = [get_program_path("pg_recvlogical"), "-d", backlog.database.uri(), "-S", slot.name]
        command += ["--start", "--no-loop", "-F", "0", "-E", end_lsn, "-f/dev/null"]
        command += ["-o", "proto_version=1", "-o", "publication_names=walrelay"]
        start_time, start_cpu_seconds = time.monotonic(), _get_children_cpu_seconds()
        subprocess.run(command, check=True, env=get_clean_environment())
        seconds, cpu_seconds = time.monotonic() - start_time, _get_children_cpu_seconds() - start_cpu_seconds
        decoded_query = "SELECT FROM pg_stat_replication_slots WHERE slot_name = %s AND total_txns >= %s"
        transactions = math.ceil(workload.event_count / workload.events_per_transaction)
        wait_until(
            "every transaction to be decoded", lambda: backlog.database.sql(decoded_query, slot.name, transactions)
        )
    return {"events_per_second": workload.event_count / seconds, "cpu_us": cpu_seconds / workload.event_count * 1e6}


def measure_latency(backlog: Backlog, system: System, rate: int, seconds: float) -> Metrics:
    """Measures from the insert to a consumer, while pgbench inserts `rate` events a second. `backlog` must be empty."""
    script = backlog.database.server.directory / "insert.sql"
    script.write_text(backlog.workload.build_insert_sql(1) + ";")

    def generate_load(duration: float) -> tuple[list[float], float]:
        """Returns the sorted latencies in ms, and the insert rate that was achieved."""
        inserts_per_client = math.ceil(rate * duration / CLIENT_COUNT)
        command = [
            get_program_path("pgbench"),
            "-n",
            "-Mprepared",
            f"-c{CLIENT_COUNT}",
            f"-R{rate}",
            f"-t{inserts_per_client}",
            f"-f{script}",
        ]
        arrivals = []
        with subprocess.Popen(
            [*command, backlog.database.uri()], stdout=subprocess.DEVNULL, env=get_clean_environment()
        ):
            while (
                len(arrivals) < inserts_per_client * CLIENT_COUNT
                and (message := consumer.poll(DEFAULT_TIMEOUT_SECONDS)) is not None
            ):
                arrivals.append((time.time(), message.value()))
        process.check_health()
        _check_record_count(len(arrivals), inserts_per_client * CLIENT_COUNT)
        insert_times = [json.loads(value)["at"] for _, value in arrivals]
        latencies_ms = sorted(
            (arrival - insert) * 1000 for (arrival, _), insert in zip(arrivals, insert_times, strict=True)
        )
        return latencies_ms, len(insert_times) / (max(insert_times) - min(insert_times))

    initial_count = backlog.count_offsets()
    consumer_context = backlog.create_consumer(backlog.get_end_offsets())
    with consumer_context as consumer, backlog.copy_slot() as slot, system.run(backlog, slot) as process:
        _wait_for_reader(slot, process)
        warm_up_latencies, _ = generate_load(seconds * WARM_UP_FRACTION)
        latencies_ms, achieved_rate = generate_load(seconds)
    _check_record_count(backlog.count_offsets() - initial_count, len(warm_up_latencies) + len(latencies_ms))
    backlog.template_slot.drop()  # The next system starts after these events.
    backlog.template_slot.create()
    return {
        "median_ms": latencies_ms[len(latencies_ms) // 2],
        "p99_ms": latencies_ms[len(latencies_ms) * 99 // 100],
        "achieved_rate": achieved_rate,
    }


def measure_startup(backlog: Backlog, system: System) -> Metrics:
    """Measures from process start to the record of the backlog's single event, then the memory of the idle process."""
    initial_count = backlog.count_offsets()
    with backlog.copy_slot() as slot:
        start_time = time.monotonic()
        with system.run(backlog, slot) as process:
            backlog.wait_until_delivered(initial_count + 1, process.check_health)
            seconds = time.monotonic() - start_time
            time.sleep(IDLE_SECONDS)
            idle_mb = process.get_memory_megabytes("VmRSS")
    _check_record_count(backlog.count_offsets() - initial_count, 1)
    return {"seconds": seconds, "idle_mb": idle_mb}
