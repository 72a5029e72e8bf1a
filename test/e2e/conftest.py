"""Fixtures. Servers are shared by all tests of a pytest worker; each test has its own database and topic prefix."""

import itertools
import os
import shlex
from contextlib import ExitStack

import pytest

from harness.connector import create_connector_writer
from harness.dead_letters import DeadLetters
from harness.kafka import Kafka
from harness.modes import AT_LEAST_ONCE, EXACTLY_ONCE
from harness.pipeline import Pipeline
from harness.postgres import PASSWORD_ROLE, Postgres, get_major_version, get_version
from harness.registry import MockRegistry
from harness.relay import Relay

RELAYS = pytest.StashKey[list[Relay]]()
database_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        server.admin.sql(f"CREATE ROLE {PASSWORD_ROLE}")
        yield server


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as cluster:
        yield cluster


@pytest.fixture
def cleanup():
    """An ExitStack that closes the test's servers, proxies and processes in reverse order."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def walrelay(request, cleanup):
    """Starts the program with exactly these arguments. A crash or a sanitizer report fails the test."""

    def launch(*arguments, **launch_options):
        relay = Relay(list(arguments), **launch_options)
        request.node.stash.setdefault(RELAYS, []).append(relay)
        cleanup.callback(relay.close)
        return relay

    return launch


@pytest.fixture
def new_pipeline(postgres, kafka, walrelay, cleanup):
    """A factory of pipelines, on the shared servers unless `postgres` or `kafka` is passed."""

    def create(postgres=postgres, kafka=kafka, encoding="UTF8"):
        pipeline = Pipeline(postgres.create_database(f"test{next(database_numbers)}", encoding), kafka, walrelay)
        cleanup.callback(pipeline.close)
        kafka.create_topic(pipeline.topic())
        return pipeline

    return create


@pytest.fixture
def pipeline(new_pipeline):
    return new_pipeline()


@pytest.fixture
def private_pipeline(new_pipeline, cleanup):
    """A pipeline on a dedicated PostgreSQL server, which the test may stop or reconfigure."""
    return new_pipeline(postgres=cleanup.enter_context(Postgres()))


@pytest.fixture(
    params=[AT_LEAST_ONCE, pytest.param(EXACTLY_ONCE, marks=pytest.mark.slow)], ids=["at least once", "exactly once"]
)
def mode(request):
    """Each delivery mode. `make test` runs only at-least-once."""
    return request.param


@pytest.fixture
def connector(pipeline, tmp_path):
    return create_connector_writer(pipeline, tmp_path)


@pytest.fixture
def only_loopback(monkeypatch):
    """Removes the variables that would make walrelay connect to the developer's AWS account or to a proxy."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def registry(only_loopback):
    with MockRegistry() as service:
        yield service


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("PG") and name != "PG_BIN"]:
        del os.environ[name]  # PGOPTIONS and the like would reach the tests' own connections.


def pytest_report_header():
    return f"PostgreSQL {get_version()}"


def pytest_collection_modifyitems(config, items):
    major = get_major_version()
    unsupported_items = [
        item for item in items if any(major < mark.args[0] for mark in item.iter_markers("postgres_from"))
    ]
    config.hook.pytest_deselected(items=unsupported_items)
    items[:] = [item for item in items if item not in unsupported_items]


def fail_skipped_report(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped or expected to fail: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skipped_report((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = fail_skipped_report((yield))
    if report.failed:
        for relay in item.stash.get(RELAYS, []):
            command = shlex.join(["walrelay", *relay.arguments])
            report.sections.append((f"walrelay, exit code {relay.exit_code}", f"$ {command}\n{relay.stderr[-8000:]}"))
    return report


@pytest.fixture
def dead_letters(pipeline):
    return DeadLetters(pipeline)
