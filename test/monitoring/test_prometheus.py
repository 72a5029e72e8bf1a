"""The metrics, the alert rules, the dashboard and the docs are consistent, as checked with a real Prometheus."""

import json
import math
import re
import subprocess

import pytest
from tools import ALERTS_FILE, ROOT, Prometheus, find_program

from harness.dead_letters import DEAD_LETTER_FLAGS, insert_unroutable
from harness.endpoint import Endpoint, commit_offset
from harness.postgres import Postgres
from harness.wait import wait_until

JOB = "orders"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "walrelay.json").read_text())
VARIABLES = {"$job": JOB, "$namespace": ".*", "$__rate_interval": "1m"}


def run_promtool(*arguments, text=None):
    result = subprocess.run([find_program("promtool"), *arguments], input=text, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr


def get_dashboard_queries():
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    return [re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in queries]


def test_rules_pass_their_tests():
    tests_file = ALERTS_FILE.with_name("alerts.test.yml")
    run_promtool("check", "rules", ALERTS_FILE)
    run_promtool("test", "rules", tests_file)
    assert set(re.findall(r"alert: (\w+)", ALERTS_FILE.read_text())) == set(
        re.findall(r"alertname: (\w+)", tests_file.read_text())
    )


@pytest.fixture
def wal_limited_pipeline(new_pipeline, cleanup):
    return new_pipeline(postgres=cleanup.enter_context(Postgres(max_slot_wal_keep_size="1GB")))


def test_prometheus_scrapes_a_leader_and_a_standby(wal_limited_pipeline, cleanup):
    pipeline = wal_limited_pipeline
    group = f'{pipeline.prefix}"a\\b"'
    commit_offset(pipeline.kafka, group, pipeline.topic(), 0)
    leader = Endpoint(pipeline, *DEAD_LETTER_FLAGS, "--group", group, "--retain", "1d")
    leader.wait_for_state("relaying")
    standby = Endpoint(pipeline, *DEAD_LETTER_FLAGS)
    prometheus = cleanup.enter_context(Prometheus(JOB, leader.address, standby.address))
    insert_unroutable(pipeline)

    queries_without_data = set(get_dashboard_queries())
    assert len(queries_without_data) >= len(DASHBOARD["panels"]) > 0

    def insert_and_check_queries():
        pipeline.insert(10)
        for query in list(queries_without_data):
            if any(math.isfinite(value) for _, value in prometheus.query(query)):
                queries_without_data.remove(query)
        return not queries_without_data

    try:
        wait_until("every query of the dashboard to return data", insert_and_check_queries)
    except TimeoutError:
        pytest.fail(f"no data for {queries_without_data}")
    assert [labels["group"] for labels, _ in prometheus.query("walrelay_consumer_lag")] == [group]
    wait_until("both to be ready", lambda: prometheus.query("sum(walrelay_ready)") == [({}, 2)])
    assert prometheus.query("sum(walrelay_active)") == [({}, 1)]
    [(_, limit)] = prometheus.query("max(walrelay_wal_headroom_bytes + walrelay_retained_wal_bytes)")
    assert limit == pytest.approx(2**30, abs=2**24)

    def get_alert_names():
        return {labels["alertname"] for labels, _ in prometheus.query("ALERTS")}

    wait_until("only the dead letter to raise an alert", lambda: get_alert_names() == {"WalrelayDeadLetters"})
    text = leader.get("/metrics").text
    run_promtool("check", "metrics", text=text)
    assert_documented(text)

    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    wait_until("the block's alerts", lambda: get_alert_names() >= {"WalrelayBlocked", "WalrelayNoActiveRelay"})


def assert_documented(metrics):
    """docs/monitoring.md lists exactly these metrics, and the runbook has an entry for each link of an alert."""
    names = set(re.findall(r"^# TYPE (\w+)", metrics, re.M))
    assert set(re.findall(r"^\| `(walrelay_\w+)", (ROOT / "docs" / "monitoring.md").read_text(), re.M)) == names
    assert set(re.findall(r"walrelay_\w+", ALERTS_FILE.read_text())) <= names
    headings = re.findall(r"^#+ (.*)", (ROOT / "docs" / "runbook.md").read_text(), re.M)
    anchors = {heading.lower().replace(":", "").replace(" ", "-") for heading in headings}
    causes = re.findall(r'cause="(\w+)"', metrics)
    links = re.findall(r'runbook\.md#([^"\n]+)', ALERTS_FILE.read_text())
    assert len(links) == ALERTS_FILE.read_text().count("- alert:")
    assert {link.replace("{{ $labels.cause }}", cause) for link in links for cause in causes} - anchors == set()
