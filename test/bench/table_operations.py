"""Measures the commands that read or mark a whole outbox, and comparable tools.

`make bench-table-operations` runs it.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from systems import BASE_CONNECTOR_CONFIG, TUNED_HEAP, RelayProcess, enable_full_jit, get_throughput_tuning
from workload import Workload, exit_unless

from harness.connect import Connect, get_connection_properties
from harness.kafka import Kafka
from harness.postgres import Database, Postgres, get_program_path, get_version
from harness.relay import PROGRAM
from harness.server import get_clean_environment
from harness.slot import Slot
from harness.wait import wait_until

PARTITION_COUNT = 6
ROWS_PER_TRANSACTION = 100
WARM_UP_ROWS = 500_000
MAX_REPEATED_ROWS = 100_000  # Such runs take under a second, so a single one is mostly noise.
REPEAT_COUNT = 3
PAYLOAD_BYTES = 260
TABLE = """CREATE TABLE outbox (id bigint PRIMARY KEY, aggregate_type text, aggregate_id text, type text, payload jsonb,
           created_at timestamptz DEFAULT now(), published_at timestamptz)"""
PAYLOAD = """jsonb_build_object('order', 10000000 + n, 'customer', md5(n::text), 'status', 'paid', 'currency', 'EUR',
             'total', 100 + n % 900, 'note', rpad(md5((-n)::text), 130, ' and so on'))"""


@dataclass
class Measurement:
    seconds: float
    megabytes: float | None = None
    stdout: str = ""


def run_timed(*commands: list[str]) -> Measurement:
    """Pipes each command into the next. Memory is sampled, since a child's rusage would include this process's own."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start_time, processes, peaks = time.monotonic(), [], {}
        for command in commands:
            source = processes[-1].stdout if processes else subprocess.DEVNULL
            target = output if command is commands[-1] else subprocess.PIPE
            processes.append(
                subprocess.Popen(command, stdin=source, stdout=target, stderr=log, env=get_clean_environment())
            )
        for process in processes[:-1]:
            process.stdout.close()
        while running := [process.pid for process in processes if process.poll() is None]:
            for pid in running:
                with suppress(OSError):
                    if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
                        peaks[pid] = int(peak[1]) * 1024 / 1e6
            time.sleep(0.005)
        seconds = time.monotonic() - start_time
        output.seek(0)
        log.seek(0)
        stdout = output.read()
        exit_unless(not any(process.returncode for process in processes), f"{commands} failed:\n{stdout}{log.read()}")
        return Measurement(seconds, sum(peaks.values()), stdout)


class Outbox:
    """A table, and two slots that have yet to deliver its rows."""

    def __init__(self, database: Database, kafka: Kafka, row_count: int) -> None:
        self.database, self.kafka, self.row_count = database, kafka, row_count
        database.sql(TABLE)
        for slot in "drain", "marking":
            self.run_walrelay(slot, "slot", "create", "--backfill", "none")
        database.sql(f"""DO $$ BEGIN FOR low IN 1..{row_count} BY {ROWS_PER_TRANSACTION} LOOP
            INSERT INTO outbox SELECT n, 'order', 'key-' || n % 100000, 'OrderPaid', {PAYLOAD}
            FROM generate_series(low, least(low + {ROWS_PER_TRANSACTION - 1}, {row_count})) n;
            COMMIT; END LOOP; END $$""")
        self.vacuum_and_checkpoint("outbox")
        size = database.value("SELECT length(payload::text) FROM outbox LIMIT 1")
        exit_unless(size == PAYLOAD_BYTES, f"a payload has {size} bytes")

    def vacuum_and_checkpoint(self, table: str) -> None:
        """Keeps the cost of setting hint bits and writing dirty pages out of the first measurement."""
        self.database.sql(f"VACUUM ANALYZE {table}")
        self.database.sql("CHECKPOINT")

    def get_name(self, scenario: str) -> str:
        return f"{self.database.name}_{scenario}"

    def run_walrelay(self, scenario: str, *arguments: str) -> Measurement:
        """Runs walrelay with the slot and the topic of `scenario`."""
        connection_flags = ["--database", self.database.uri(), "--brokers", self.kafka.address]
        name = self.get_name(scenario)
        return run_timed([str(PROGRAM), *arguments, *connection_flags, "--slot", name, "--topic", name])

    def check_record_count(self, scenario: str) -> None:
        records = sum(self.kafka.get_end_offsets(self.get_name(scenario)))
        exit_unless(records == self.row_count, f"{scenario} wrote {records} records of {self.row_count}")

    def check_marked_count(self, table: str) -> None:
        marked = self.database.value(f"SELECT count(published_at) FROM {table}")
        exit_unless(marked == self.row_count, f"{table} has {marked} marks of {self.row_count}")

    def measure_delivery(self, scenario: str, *arguments: str) -> Measurement:
        self.kafka.create_topic(self.get_name(scenario), PARTITION_COUNT)
        run = self.run_walrelay(scenario, *arguments)
        self.check_record_count(scenario)
        return run

    def measure_verify(self) -> Measurement:
        run = self.run_walrelay("drain", "verify", "--json")
        exit_unless(json.loads(run.stdout)["delivered"] == self.row_count, f"verify printed {run.stdout}")
        return run

    def measure_find(self, event_id: int) -> Measurement:
        run = self.run_walrelay("drain", "find", str(event_id))
        exit_unless("delivered" in run.stdout and "partition" in run.stdout, f"find printed {run.stdout}")
        return run

    def measure_copy_into_kcat(self) -> Measurement:
        """Sends keys and payloads without headers, with walrelay's idempotence and partitioner settings."""
        self.kafka.create_topic(self.get_name("kcat"), PARTITION_COUNT)
        query = "COPY (SELECT aggregate_id, payload FROM outbox ORDER BY id) TO STDOUT"
        producer_flags = ["-X", "enable.idempotence=true", "-X", "partitioner=murmur2_random"]
        run = run_timed(
            [get_program_path("psql"), "-X", self.database.uri(), "-c", query],
            ["kcat", "-P", "-b", self.kafka.address, "-t", self.get_name("kcat"), "-K", "\t", *producer_flags],
        )
        self.check_record_count("kcat")
        return run

    def measure_debezium_snapshot(self, worker: Connect) -> Measurement:
        """Measures from the creation of the slot, which excludes the connector's startup."""
        name = self.get_name("snapshot")
        self.kafka.create_topic(name, PARTITION_COUNT)
        names = {"slot.name": name, "topic.prefix": name, "transforms.outbox.route.topic.replacement": name}
        properties = (
            BASE_CONNECTOR_CONFIG
            | get_connection_properties(self.database)
            | get_throughput_tuning(Workload(self.row_count))
            | names
        )
        process = RelayProcess(worker.process.pid, lambda: exit_unless(not worker.get_failure(name), "Debezium failed"))
        worker.add(name, properties | {"snapshot.mode": "initial"}, use_short_intervals=False)
        slot = Slot(self.database, name)
        wait_until("Debezium's slot", slot.exists)
        start_time = time.monotonic()
        while sum(self.kafka.get_end_offsets(name)) < self.row_count:
            process.check_health()
            time.sleep(0.05)
        run = Measurement(time.monotonic() - start_time, process.get_memory_megabytes("VmRSS"))
        worker.remove(name)
        slot.drop()
        self.check_record_count("snapshot")
        return run

    def measure_snapshot_by_time(self) -> Measurement:
        """The server must first sort the keys of this table."""
        self.database.sql("""CREATE TABLE unindexed AS SELECT gen_random_uuid() AS id, aggregate_type, aggregate_id,
            type, payload, created_at FROM outbox ORDER BY outbox.id; ALTER TABLE unindexed ADD PRIMARY KEY (id)""")
        self.vacuum_and_checkpoint("unindexed")
        flags = ["--backfill", "all", "--table", "unindexed", "--publication", "unindexed"]
        run = self.measure_delivery("unindexed", "slot", "create", *flags)
        Slot(self.database, self.get_name("unindexed")).drop()
        self.database.sql("DROP PUBLICATION unindexed; DROP TABLE unindexed")
        return run

    def create_unmarked_copy(self, table: str) -> None:
        self.database.sql(f"CREATE TABLE {table} (LIKE outbox INCLUDING ALL)")
        self.database.sql(f"INSERT INTO {table} SELECT id, aggregate_type, aggregate_id, type, payload FROM outbox")
        self.vacuum_and_checkpoint(table)

    def measure_drain_with_marks(self) -> Measurement:
        run = self.measure_delivery("marking", "run", "--until-caught-up", "--mark-published")
        self.check_marked_count("outbox")
        return run

    def measure_bulk_update(self) -> Measurement:
        self.create_unmarked_copy("updated")
        start_time = time.monotonic()
        self.database.sql("UPDATE updated SET published_at = now()")
        run = Measurement(time.monotonic() - start_time)
        self.check_marked_count("updated")
        self.database.sql("DROP TABLE updated")
        return run

    def measure_polling(self) -> Measurement:
        self.create_unmarked_copy("polled")
        polling_flags = ["--source", "poll", "--mark-published", "--table", "polled", "--publication", "unused"]
        run = self.measure_delivery("poll", "run", "--until-caught-up", *polling_flags)
        self.check_marked_count("polled")
        return run

    def measure_snapshots(self, worker: Connect) -> Iterator[tuple[str, Measurement]]:
        yield "Snapshot", self.measure_delivery("backfill", "slot", "create", "--backfill", "all")
        yield "Reference: tuned Debezium's snapshot", self.measure_debezium_snapshot(worker)
        yield "Reference: `psql` COPY into `kcat`", self.measure_copy_into_kcat()
        yield "Snapshot, UUID id, no index on time", self.measure_snapshot_by_time()

    def measure_all(self, worker: Connect) -> Iterator[tuple[str, Measurement]]:
        yield "Drain", self.measure_delivery("drain", "run", "--until-caught-up")
        yield from self.measure_snapshots(worker)
        yield "`replay`", self.measure_delivery("replay", "replay", "--to-topic", self.get_name("replay"))
        yield "`verify`", self.measure_verify()
        for label, event_id in ("the oldest", 1), ("a middle", self.row_count // 2), ("the newest", self.row_count):
            yield f"`find`, {label} row", self.measure_find(event_id)
        yield "Drain with `--mark-published`", self.measure_drain_with_marks()
        yield "Reference: one bulk `UPDATE`", self.measure_bulk_update()
        yield "`--source poll`", self.measure_polling()


def format_cell(name: str, row_count: int, runs: list[Measurement]) -> str:
    seconds = statistics.median(run.seconds for run in runs)
    if name.startswith("`find`"):
        return f"{seconds:.2f} s"
    megabytes = max(run.megabytes or 0 for run in runs)
    return f"{round(row_count / seconds, -3):,.0f}/s" + (f", {megabytes:.0f} MB" if megabytes else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000], help="the sizes of the table")
    parser.add_argument("--snapshot-only", action="store_true", help="only the snapshots and their two references")
    arguments = parser.parse_args()
    sizes = arguments.rows
    measure = Outbox.measure_snapshots if arguments.snapshot_only else Outbox.measure_all
    names = (f"outbox{number}" for number in itertools.count())

    def measure_round(row_count: int) -> dict[str, Measurement]:
        database = postgres.create_database(next(names))
        runs = dict(measure(Outbox(database, kafka, row_count), worker))
        database.drop()
        return runs

    def measure_column(row_count: int) -> dict[str, str]:
        rounds = [measure_round(row_count) for _ in range(REPEAT_COUNT if row_count <= MAX_REPEATED_ROWS else 1)]
        return {name: format_cell(name, row_count, [runs[name] for runs in rounds]) for name in rounds[0]}

    server = Postgres(max_wal_size="4GB", autovacuum="off")
    with server as postgres, enable_full_jit(Kafka()) as kafka, Connect(kafka, TUNED_HEAP) as worker:
        measure_round(WARM_UP_ROWS)  # Warms up the JVMs' JIT compilers.
        columns = [measure_column(row_count) for row_count in sizes]
    print(f"Rows a second and peak memory, each of a whole process from start to exit. PostgreSQL {get_version()}")
    print(f"Up to {MAX_REPEATED_ROWS:,} rows, the median time of {REPEAT_COUNT} runs.\n")
    print(f"| {'':36} | " + " | ".join(f"{f'{row_count:,} rows':18}" for row_count in sizes) + " |")
    print(f"|{'-' * 38}|" + f"{'-' * 20}|" * len(sizes))
    for name in columns[0]:
        print(f"| {name:36} | " + " | ".join(f"{column[name]:18}" for column in columns) + " |")


if __name__ == "__main__":
    main()
