"""Measures a drain with each feature and payload format, relative to the plain case.

`make bench-format-matrix` runs it.
"""

import argparse
import fnmatch
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

import measurements
from format_matrix_cases import CASES, SCHEMAS, SMALL_PAYLOAD, Case
from report import describe_environment, format_markdown_table, format_number
from servers import Servers
from systems import TUNED_HEAP, Debezium, Walrelay, get_throughput_tuning
from workload import STREAMING_ROLE, Backlog, Workload

from harness.connect import Connect
from harness.registry import MockRegistry
from harness.server import HOST, reserve_port

HEADER = ["Case", "Events/s", "Of plain", "Of control", "CPU an event, µs", "Peak MB"]
DEBEZIUM_HEADER = ["Debezium, events/s", "CPU, µs", "Peak MB", "walrelay to Debezium"]


class MatrixRunner:
    def __init__(self, cleanup: ExitStack, options: argparse.Namespace) -> None:
        self.options, self.servers = options, Servers(cleanup)
        self.servers.postgres.admin.sql(f"CREATE ROLE {STREAMING_ROLE} LOGIN REPLICATION IN ROLE pg_read_all_data")
        self.registry = cleanup.enter_context(MockRegistry())
        os.environ["no_proxy"] = HOST  # For walrelay's requests to that registry.
        for subject, (schema, kind) in SCHEMAS.items():
            self.registry.register(subject, schema, kind)
        self.worker = cleanup.enter_context(Connect(self.servers.kafka, TUNED_HEAP)) if options.debezium else None
        self.placeholders = {**vars(self.servers), "registry": self.registry.url, "http": f"{HOST}:{reserve_port()}"}

    def create_backlog(self, workload: Workload) -> Backlog:
        scaled = replace(workload, event_count=max(round(workload.event_count * self.options.scale), 1))
        return Backlog(self.servers.postgres, self.servers.kafka, scaled)

    def expand_placeholders(self, settings: dict[str, str]) -> dict[str, str]:
        return {key: value.format_map(self.placeholders) for key, value in settings.items()}

    def measure_walrelay(self, backlog: Backlog, case: Case) -> measurements.Metrics:
        flags = [flag.format_map(self.placeholders) for flag in case.flags.split()]
        properties = case.debezium if case.uses_connector_file else None
        brokers = case.brokers.format_map(self.placeholders)
        relay = Walrelay(flags, properties, self.expand_placeholders(case.libpq), brokers)
        return measurements.measure_drain(backlog, relay, "--exactly-once" in flags, case.expected_bytes)

    def measure_debezium(self, backlog: Backlog, case: Case) -> measurements.Metrics:
        properties = get_throughput_tuning(backlog.workload) | self.expand_placeholders(case.debezium)
        return measurements.measure_drain(backlog, Debezium(self.worker, properties))

    def warm_up(self) -> None:
        with self.create_backlog(SMALL_PAYLOAD) as backlog:
            for measure in [self.measure_walrelay] * 3 + [self.measure_debezium] * (2 if self.worker else 0):
                measure(backlog, CASES["plain"])

    def measure_medians(self, measure: Callable, backlog: Backlog, case: Case) -> measurements.Metrics:
        runs = [measure(backlog, case) for _ in range(self.options.rounds)]
        return {key: median(run[key] for run in runs) for key in runs[0]}


def find_control_case(case: Case) -> str:
    """Returns the name of the case that sends the same payloads with no feature enabled."""
    workload = replace(case.workload, has_traceparent=False)
    return next(name for name, other in CASES.items() if other.workload == workload and other.is_control)


def run_cases(runner: MatrixRunner, names: list[str]) -> list[list[str]]:
    """Cases with the same workload share a backlog, and their control case runs before and after them."""
    walrelay_results, debezium_results = {}, {}
    for workload in dict.fromkeys(CASES[name].workload for name in names):
        group = [name for name in names if CASES[name].workload == workload]
        with runner.create_backlog(workload) as backlog:
            for name in group:
                walrelay_results[name] = runner.measure_medians(runner.measure_walrelay, backlog, CASES[name])
                if runner.worker and CASES[name].debezium is not None:
                    debezium_results[name] = runner.measure_medians(runner.measure_debezium, backlog, CASES[name])
                print(f"{name}: {format_number(walrelay_results[name]['events_per_second'])}/s", file=sys.stderr)
            if len(group) > 1:
                control = find_control_case(CASES[group[0]])
                second_run = runner.measure_medians(runner.measure_walrelay, backlog, CASES[control])
                walrelay_results[control] = {
                    key: (walrelay_results[control][key] + value) / 2 for key, value in second_run.items()
                }

    def format_row(name: str) -> list[str]:
        rate, cpu, peak = walrelay_results[name].values()
        percentages = [
            f"{format_number(rate / walrelay_results[other]['events_per_second'] * 100)}%"
            for other in ("plain", find_control_case(CASES[name]))
        ]
        cells = [name, format_number(rate), *percentages, format_number(cpu), format_number(peak)]
        if name in debezium_results:
            return [
                *cells,
                *map(format_number, debezium_results[name].values()),
                f"{format_number(rate / debezium_results[name]['events_per_second'])}x",
            ]
        return cells + [""] * len(DEBEZIUM_HEADER if runner.worker else [])

    return [format_row(name) for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {' '.join(CASES)}")
    parser.add_argument("cases", nargs="*", default=["*"], help="names, or patterns such as 'avro*'")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of events, such as by 10")
    parser.add_argument("--rounds", type=int, default=3, help="drains of each case; the median is reported")
    parser.add_argument("--debezium", action="store_true", help="also measure tuned Debezium, where it has the feature")
    options = parser.parse_args()
    if min(options.scale, options.rounds) <= 0:
        parser.error("--scale and --rounds must be above 0")
    selected_names = {"plain"}
    for pattern in options.cases:
        if not (matches := fnmatch.filter(CASES, pattern)):
            parser.error(f"no case matches {pattern}; --help lists them")
        selected_names |= {*matches, *(find_control_case(CASES[name]) for name in matches)}

    with ExitStack() as cleanup:
        runner = MatrixRunner(cleanup, options)
        runner.warm_up()
        table_rows = run_cases(runner, [name for name in CASES if name in selected_names])
    print(format_markdown_table(HEADER + (DEBEZIUM_HEADER if options.debezium else []), table_rows))
    print(f"\nScale {options.scale:g}. A delay is added to the round trip by a proxy, which shares the cores.")
    if options.debezium:
        print("In the Avro, Protobuf and binary CloudEvents cases, Debezium sends the payloads as they are stored.")
    print(describe_environment())


if __name__ == "__main__":
    main()
