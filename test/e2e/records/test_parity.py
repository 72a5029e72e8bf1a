"""With Debezium's file, walrelay sends the records that Debezium sent.

Where Debezium failed or corrupted data, walrelay sends the correct records or reports an error.
"""

import pytest

from harness.connect import get_default_worker_config, write_config_files
from harness.parity import CASES, ParityRun, load_case, sort_records

# The cases that `make test` runs: one or two for each feature. The others are create_case_parameter slow.
FAST_CASES = {
    "bytea-through-string-converter",
    "cloudevents-bare",
    "decimals-precise",
    "defaults-in-schemas",
    "domains-and-rarer-types",
    "envelope-schema-name-and-version",
    "expand-corners",
    "expand-long-fraction",
    "header-transforms-and-filter",
    "insert-header-literals",
    "messages-mixed-with-a-table",
    "null-route",
    "schema-and-column-filters",
    "times-adaptive",
    "times-connect",
    "tolerance-illegal-topic",
    "topic-creation-groups",
    "two-routers-and-a-filtered-table",
}


@pytest.fixture
def database(request, postgres):
    database = postgres.create_database("parity_" + request.node.callspec.id.replace("-", "_"))
    yield database
    database.drop()


def create_case_parameter(path):
    marks = [pytest.mark.postgres_from(load_case(path).get("postgres_from", 0))]
    return pytest.param(path, id=path.stem, marks=marks if path.stem in FAST_CASES else [*marks, pytest.mark.slow])


@pytest.mark.parametrize("path", [create_case_parameter(path) for path in CASES])
def test_recorded_case(path, database, kafka, walrelay, tmp_path):
    case = load_case(path)
    expected_error = case.get("walrelay_refuses", {})
    expected = [] if expected_error.get("at_start") else sort_records(case["records"] + case.get("walrelay_adds", []))
    assert expected or expected_error, "the case expects nothing"
    parity_run = ParityRun(case, database, kafka)
    parity_run.create_topics(expected)
    config_flags = write_config_files(tmp_path, parity_run.config, get_default_worker_config(kafka))

    if not expected_error.get("at_start"):
        if database.sql("SELECT FROM pg_publication"):
            walrelay("slot", "create", *config_flags).expect_exit(0)
        walrelay("run", "--until-caught-up", *config_flags).expect_exit(0)
        parity_run.apply(case["changes"])
    relay = walrelay("run", "--until-caught-up", *config_flags)

    relay.expect_exit(expected_error.get("exit", 0))
    assert parity_run.read_records() == expected
    if expected_error:
        assert expected_error["saying"] in relay.stderr


def test_every_case_with_a_debezium_defect_states_the_expected_behavior():
    expectation_keys = {"walrelay_adds", "walrelay_refuses"}
    defect_cases = [path for path in CASES if {"debezium_fails", "debezium_corrupts"} & load_case(path).keys()]
    assert defect_cases
    assert [path.stem for path in defect_cases if not expectation_keys & load_case(path).keys()] == []
