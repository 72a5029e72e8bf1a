"""Formats benchmark results as a Markdown table and an SVG chart, and writes them into a page."""

import math
import os
import re
import subprocess
from pathlib import Path
from statistics import median

from harness.connect import CONNECT_VERSION, DEBEZIUM_VERSION
from harness.jars import KAFKA_VERSION
from harness.postgres import get_version
from harness.relay import PROGRAM

Samples = dict[str, list[float]]  # By system: one value for each round.
Results = dict[tuple[str, str], Samples]  # By scenario and metric.

BEGIN_MARKER, END_MARKER = "<!-- `make bench` writes from here -->", "<!-- to here -->"
SYSTEM_LABELS = {
    "walrelay": "walrelay",
    "baseline": "walrelay, baseline",
    "tuned": "Debezium, tuned",
    "stock": "Debezium, stock",
    "pg_recvlogical": "pg_recvlogical",
}
REFERENCE_SYSTEMS = ["baseline", "tuned"]  # Each gets a column with walrelay's ratio to it.
ROW_TITLES = {
    ("drain-1", "events_per_second"): "Drain, 1 event a transaction, events/s",
    ("drain-100", "events_per_second"): "Drain, 100 a transaction, events/s",
    ("drain-8kb", "events_per_second"): "Drain, 8 kB payloads, events/s",
    ("drain-1", "cpu_us"): "CPU an event, 1 a transaction, µs",
    ("drain-100", "cpu_us"): "CPU an event, 100 a transaction, µs",
    ("drain-100", "peak_mb"): "Memory in a drain, MB",
    ("drain-8kb", "peak_mb"): "Memory in a drain of 8 kB payloads, MB",
    ("start", "idle_mb"): "Memory when idle, MB",
    ("latency-1000", "median_ms"): "Latency at 1,000/s, median, ms",
    ("latency-1000", "p99_ms"): "Latency at 1,000/s, p99, ms",
    ("latency-10000", "median_ms"): "Latency at 10,000/s, median, ms",
    ("latency-10000", "p99_ms"): "Latency at 10,000/s, p99, ms",
    ("latency-10000", "achieved_rate"): "Insert rate achieved of the 10,000/s",
    ("start", "seconds"): "Process start to first record, s",
}
CHARTED_ROWS = [*list(ROW_TITLES)[:3], ("drain-100", "cpu_us"), ("drain-100", "peak_mb"), ("latency-1000", "median_ms")]
PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, MAX_BAR_WIDTH = 430, 125, 122, 230
TITLE_HEIGHT, BARS_HEIGHT, MAX_BAR_SPACING = 32, 90, 21
PANELS_PER_COLUMN = 3


def format_number(value: float) -> str:
    """Rounds to three significant digits."""
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def format_markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _format_samples(values: list[float]) -> str:
    if not values:
        return ""
    value_range = f" ({format_number(min(values))}-{format_number(max(values))})" if len(values) > 1 else ""
    return format_number(median(values)) + value_range


def _format_ratio(metric: str, samples: Samples, reference: str) -> str:
    if metric == "achieved_rate" or not {"walrelay", reference} <= samples.keys():
        return ""
    ratio = median(samples["walrelay"]) / median(samples[reference])
    if ratio < 1 and metric != "events_per_second" and reference != "baseline":
        return f"1/{format_number(1 / ratio)}"
    return f"{format_number(ratio)}x"


def format_results_table(results: Results) -> str:
    """Has a column for each system that was measured."""
    systems = [name for name in SYSTEM_LABELS if any(name in samples for samples in results.values())]
    references = [name for name in REFERENCE_SYSTEMS if name in systems]
    header = [
        "Median (min-max)",
        *(SYSTEM_LABELS[name] for name in systems),
        *(f"walrelay to {name}" for name in references),
    ]
    rows = []
    for (scenario, metric), title in ROW_TITLES.items():
        if samples := results.get((scenario, metric)):
            values = [_format_samples(samples.get(name, [])) for name in systems]
            rows.append([title, *values, *(_format_ratio(metric, samples, name) for name in references)])
    return format_markdown_table(header, rows)


def describe_environment() -> str:
    """Returns the software versions and the hardware."""

    def read_version(program: str | Path) -> str:
        return subprocess.check_output([program, "--version"], text=True).partition("\n")[0]

    cpu_model = re.search(r"Model name:\s*(.*)", subprocess.check_output(["lscpu"], text=True, env={"LC_ALL": "C"}))[1]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{read_version(PROGRAM)}, Debezium {DEBEZIUM_VERSION} on Connect {CONNECT_VERSION},\n"
        f"PostgreSQL {get_version()} with `fsync=off`, Kafka {KAFKA_VERSION}, {read_version('java')}.\n"
        f"All share {len(os.sched_getaffinity(0))} cores ({cpu_model}) and {memory_gib:.0f} GiB, on loopback."
    )


def _render_panel(row: tuple[str, str], samples: Samples) -> str:
    """Draws a bar for each system's median, with a line from its minimum to its maximum."""
    direction = "higher" if row[1] == "events_per_second" else "lower"
    elements = [f'<text x="10" y="22" font-weight="bold">{ROW_TITLES[row]} ({direction} is better)</text>']
    scale = MAX_BAR_WIDTH / max(map(max, samples.values()))
    spacing = min(MAX_BAR_SPACING, BARS_HEIGHT // len(samples))
    for index, name in enumerate(name for name in SYSTEM_LABELS if name in samples):
        top = TITLE_HEIGHT + index * spacing
        color = "#0969da" if name == "walrelay" else "#afb8c1"
        min_width, median_width, max_width = (statistic(samples[name]) * scale for statistic in (min, median, max))
        elements += [
            f'<text x="10" y="{top + 12}">{SYSTEM_LABELS[name]}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{median_width:.1f}" height="16" fill="{color}"/>',
            f'<path d="M{LABEL_WIDTH + min_width:.1f} {top + 8}h{max_width - min_width:.1f}" stroke="#1f2328"/>',
            f'<text x="{LABEL_WIDTH + max_width + 6:.1f}" y="{top + 12}">{format_number(median(samples[name]))}</text>',
        ]
    return "\n".join(elements)


def render_chart(results: Results) -> str:
    rows = [row for row in CHARTED_ROWS if row in results]
    panels = []
    for index, row in enumerate(rows):
        column, index_in_column = divmod(index, PANELS_PER_COLUMN)
        translation = f"translate({column * PANEL_WIDTH} {index_in_column * PANEL_HEIGHT})"
        panels.append(f'<g transform="{translation}">\n{_render_panel(row, results[row])}\n</g>\n')
    width = math.ceil(len(rows) / PANELS_PER_COLUMN) * PANEL_WIDTH
    size = f'width="{width}" height="{min(len(rows), PANELS_PER_COLUMN) * PANEL_HEIGHT}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">\n'
        f'<rect {size} fill="#fff"/>\n{"".join(panels)}</svg>\n'
    )


def update_page(page: Path, text: str, results: Results) -> None:
    """Replaces the section between the markers, or appends one, and writes the chart next to `page`."""
    chart = page.with_suffix(".svg")
    chart.write_text(render_chart(results))
    before, _, remainder = page.read_text().partition(BEGIN_MARKER)
    after = remainder.partition(END_MARKER)[2] if END_MARKER in remainder else remainder or "\n"
    section = f"{BEGIN_MARKER}\n\n![The table's main figures, as bars]({chart.name})\n\n{text}\n\n{END_MARKER}"
    page.write_text(f"{before.rstrip()}\n\n{section}{after}")
