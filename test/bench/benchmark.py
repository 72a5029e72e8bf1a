"""Benchmarks walrelay, stock and tuned Debezium and pg_recvlogical on the same servers. `make bench` runs it."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import measurements
import report
from report import Results
from systems import (
    LATENCY_TUNING,
    POSTGRES_SETTINGS,
    STOCK_HEAP,
    TUNED_HEAP,
    ColdDebezium,
    Debezium,
    System,
    Walrelay,
    enable_full_jit,
    get_throughput_tuning,
)
from workload import Backlog, Workload

from harness.connect import Connect
from harness.kafka import Kafka
from harness.postgres import Postgres

DEFAULT_PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
SCENARIOS = ["drain-1", "drain-100", "drain-8kb", "latency-1000", "latency-10000", "start"]
SYSTEMS = [name for name in report.SYSTEM_LABELS if name != "baseline"]  # --baseline adds that one.
LARGE_PAYLOAD_DIVISOR = 12  # The drain of 8 kB payloads has this many times fewer events.
DEBEZIUM_HEAPS = {"stock": STOCK_HEAP, "tuned": TUNED_HEAP}


def get_workload(scenario: str, event_count: int) -> Workload:
    """Returns the initial backlog of `scenario`. A latency scenario starts with none."""
    return {
        "drain-1": Workload(event_count, events_per_transaction=1),
        "drain-100": Workload(event_count),
        "drain-8kb": Workload(max(event_count // LARGE_PAYLOAD_DIVISOR, 1), payload_bytes=8192),
        "start": Workload(1),
    }.get(scenario, Workload(0))


class Benchmark:
    """The servers of one run. `cleanup` stops them."""

    def __init__(self, options: argparse.Namespace, cleanup: ExitStack) -> None:
        self.options, self.cleanup = options, cleanup
        self.postgres = cleanup.enter_context(Postgres(**POSTGRES_SETTINGS))
        self.kafka = cleanup.enter_context(enable_full_jit(Kafka()))
        self.workers: dict[str, Connect] = {}
        self.system_names = [*options.systems, *(["baseline"] if options.baseline else [])]
        self.producer_names = [name for name in self.system_names if name != "pg_recvlogical"]

    def create_system(self, name: str, scenario_kind: str, workload: Workload) -> System:
        if name == "walrelay":
            return Walrelay()
        if name == "baseline":
            return Walrelay(program=self.options.baseline)
        tuning = {}
        if name == "tuned":
            tuning = LATENCY_TUNING if scenario_kind == "latency" else get_throughput_tuning(workload)
        if scenario_kind == "start":
            return ColdDebezium(DEBEZIUM_HEAPS[name], tuning)
        if name not in self.workers:
            self.workers[name] = self.cleanup.enter_context(Connect(self.kafka, DEBEZIUM_HEAPS[name]))
        return Debezium(self.workers[name], tuning)

    def measure_system(self, scenario: str, system_name: str, backlog: Backlog) -> measurements.Metrics:
        if system_name == "pg_recvlogical":
            return measurements.measure_pg_recvlogical(backlog)
        scenario_kind, _, parameter = scenario.partition("-")
        system = self.create_system(system_name, scenario_kind, backlog.workload)
        if scenario_kind == "start":
            return measurements.measure_startup(backlog, system)
        if scenario_kind == "latency":
            return measurements.measure_latency(backlog, system, int(parameter), self.options.seconds)
        return measurements.measure_drain(backlog, system)

    def warm_up(self) -> None:
        print("Warming up the JVMs", file=sys.stderr)
        with Backlog(self.postgres, self.kafka, Workload(self.options.events, events_per_transaction=10)) as backlog:
            for name in self.producer_names:
                self.measure_system("drain", name, backlog)

    def run_scenario(self, scenario: str) -> Results:
        """Rotates the order of the systems in each round, so that none always runs first."""
        names = self.system_names if scenario.startswith("drain") else self.producer_names
        results: Results = {}
        if not names:
            return results
        with Backlog(self.postgres, self.kafka, get_workload(scenario, self.options.events)) as backlog:
            for round_index in range(self.options.rounds):
                rotation = round_index % len(names)
                for name in names[rotation:] + names[:rotation]:
                    metrics = self.measure_system(scenario, name, backlog)
                    print(scenario, name, *(f"{key}={value:.2f}" for key, value in metrics.items()), file=sys.stderr)
                    for metric, value in metrics.items():
                        results.setdefault((scenario, metric), {}).setdefault(name, []).append(value)
        return results


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument(
        "--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="`walrelay` alone omits Debezium"
    )
    parser.add_argument("--baseline", type=Path, help="a second walrelay binary, measured in addition to --systems")
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each system in each scenario")
    parser.add_argument("--events", type=int, default=500_000, help="the size of a drain's backlog")
    parser.add_argument("--seconds", type=float, default=8, help="the duration of a latency measurement")
    parser.add_argument("--page", type=Path, help="the page to rewrite; docs/performance.md if there is no argument")
    options = parser.parse_args(sys.argv[1:] or ["--page", str(DEFAULT_PAGE)])
    if min(options.rounds, options.events, options.seconds) <= 0:
        parser.error("--rounds, --events and --seconds must be above 0")
    if options.page and not options.page.is_file():
        parser.error(f"--page {options.page} does not exist")
    if options.baseline:
        options.baseline = options.baseline.resolve()
        if not (options.baseline.is_file() and os.access(options.baseline, os.X_OK)):
            parser.error(f"--baseline {options.baseline} is not an executable file")
    return options


def main() -> None:
    options = parse_options()
    results: Results = {}
    with ExitStack() as cleanup:
        benchmark = Benchmark(options, cleanup)
        benchmark.warm_up()
        for scenario in options.scenarios:
            results |= benchmark.run_scenario(scenario)

    large_event_count = get_workload("drain-8kb", options.events).event_count
    method = (
        f"Rounds: {options.rounds}, alternating. A drain is {options.events:,} events, "
        f"or {large_event_count:,} of 8 kB; latency is measured over {options.seconds:g} s."
    )
    if options.baseline:
        method += f"\nThe baseline is {options.baseline}."
    text = f"{report.format_results_table(results)}\n\n{method}\n{report.describe_environment()}"
    print(text)
    if options.page:
        report.update_page(options.page, text, results)


if __name__ == "__main__":
    main()
