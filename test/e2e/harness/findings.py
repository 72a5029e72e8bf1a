"""Runs `walrelay check` and `walrelay sql`, and applies the SQL that they print."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness.pipeline import Pipeline
from harness.postgres import Database, get_program_path
from harness.wait import wait_until

SEVERITIES = ["ok", "warning", "problem"]


@dataclass
class Finding:
    id: str
    severity: str
    message: str
    fix: str | None

    def apply(self, database: Database) -> None:
        """Executes the SQL statements in `fix`."""
        fix = re.sub(r"\(on Amazon RDS: .*?\)", "", self.fix)
        statements = re.findall(r"\b(?:ALTER|COMMENT|CREATE|GRANT|SELECT) .*?;", fix)
        assert statements, f"no SQL in: {self.fix}"
        for statement in statements:
            database.sql(statement)


class Report(list[Finding]):
    def filter_by_id(self, id: str) -> list[Finding]:
        return [finding for finding in self if finding.id == id]

    def get_severity(self, id: str) -> str | None:
        """Returns the highest severity of check `id`, or None when that check did not run."""
        return max((finding.severity for finding in self.filter_by_id(id)), key=SEVERITIES.index, default=None)

    def get_ids(self, severity: str) -> set[str]:
        return {finding.id for finding in self if finding.severity == severity}


def run_check(pipeline: Pipeline, *flags: str, **launch_options: Any) -> Report:
    command = pipeline.launch("check", "--json", *flags, **launch_options).wait()
    printed = json.loads(command.stdout)
    report = Report(Finding(**finding) for finding in printed["findings"])
    severities = [finding.severity for finding in report]
    assert (printed["problems"], printed["warnings"]) == (severities.count("problem"), severities.count("warning"))
    assert command.exit_code == (1 if printed["problems"] else 0)
    return report


def _get_findings(pipeline: Pipeline, id: str, *flags: str, **launch_options: Any) -> Report:
    findings = Report(run_check(pipeline, *flags, **launch_options).filter_by_id(id))
    print(findings)  # Shown when the test fails.
    return findings


def expect_finding(
    pipeline: Pipeline, severity: str, id: str, message_part: str, *flags: str, **launch_options: Any
) -> Finding:
    """Runs `check` until it reports the finding, because servers apply settings asynchronously."""

    def find_matches() -> list[Finding]:
        return [
            f
            for f in _get_findings(pipeline, id, *flags, **launch_options)
            if f.severity == severity and message_part in f.message
        ]

    [finding] = wait_until(f"{severity} {id} about {message_part!r}", find_matches)
    assert finding.fix
    return finding


def wait_until_check_passes(pipeline: Pipeline, id: str, *flags: str, **launch_options: Any) -> None:
    wait_until(f"{id} to pass", lambda: _get_findings(pipeline, id, *flags, **launch_options).get_severity(id) == "ok")


@contextmanager
def expect_until_fixed(pipeline: Pipeline, severity: str, id: str, message_part: str, *flags: str) -> Iterator[Finding]:
    """Requires the finding before the block, and a passed check after it."""
    yield expect_finding(pipeline, severity, id, message_part, *flags)
    wait_until_check_passes(pipeline, id, *flags)


def connect_as_new_role(pipeline: Pipeline, attributes: str = "REPLICATION") -> str:
    role = f"{pipeline.database.name}_role"
    pipeline.sql(f"CREATE ROLE {role} LOGIN {attributes}")
    pipeline.options["--database"] = pipeline.database.uri(role)
    return role


def run_psql(uri: str, script: str) -> subprocess.CompletedProcess:
    return subprocess.run(
        [get_program_path("psql"), "-X", uri], input=script, capture_output=True, text=True, check=False
    )
