"""The output of `check`, and its findings about the outbox tables, the publication and the slot."""

import re
import time
from pathlib import Path

import pytest

from harness.connector import NO_CONVERTERS
from harness.findings import connect_as_new_role, expect_finding, expect_until_fixed, run_check, wait_until_check_passes
from harness.pgbouncer import PgBouncer
from harness.relay import EXIT_USAGE
from harness.server import HOST, reserve_port

ROOT = Path(__file__).parents[3]


def test_check_passes_on_new_database_and_modifies_nothing(pipeline):
    pipeline.insert()
    pipeline.insert(aggregate_type="'new_type'")
    flags = ["--dead-letter-table", "letters", "--exactly-once"]
    topics = set(pipeline.kafka.admin.list_topics().topics)
    report = run_check(pipeline, *flags)
    assert report.get_ids("problem") == set()
    assert report.get_ids("warning") == {"wal-retention", "topics"}
    assert {"slot", "publication", "dead-letters", "rows", "position-topic"} <= report.get_ids("ok")
    assert pipeline.database.list_slots() == []
    assert pipeline.sql("SELECT count(*), to_regclass('letters') FROM pg_publication") == [(0, None)]
    pipeline.kafka.create_topic(pipeline.topic("later"))  # Completes after any earlier creation request.
    assert set(pipeline.kafka.admin.list_topics().topics) - topics == {pipeline.topic("later")}


def test_check_does_not_disturb_running_relay(pipeline):
    relay = pipeline.start()
    pipeline.deliver()
    holder = pipeline.slot.get("active_pid")
    report = run_check(pipeline)
    assert report.get_ids("problem") == set()
    assert f"held by process {holder} (walrelay" in report.filter_by_id("slot")[0].message
    pipeline.deliver()
    assert pipeline.slot.get("active_pid") == holder
    assert relay.get_messages("waiting") + relay.get_errors() == []
    pipeline.verify()


def test_text_output_has_one_line_per_finding_and_fix(pipeline):
    flags = ["--table", "no\nsuch"]
    report = run_check(pipeline, *flags)
    *lines, _, summary = pipeline.launch("check", *flags).expect_exit(1).stdout.splitlines()
    expected = [[f.severity, f.id] for f in report]
    assert [line.split()[:2] for line in lines if not line.startswith(" ")] == expected
    assert [line.strip() for line in lines if line.startswith(" ")] == [f"Fix: {f.fix}" for f in report if f.fix]
    assert summary == "1 problem, 1 warning"


def test_documentation_lists_every_check_id():
    check_ids = re.findall(r'^    \{\.id = "([a-z-]+)",', (ROOT / "src/command/check/runner.c").read_text(), re.M)
    assert check_ids
    assert re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/setup.md").read_text(), re.M) == check_ids


def test_invalid_configuration_is_usage_error(pipeline):
    assert "--slot" in pipeline.launch("check", "--slot", "No Good").expect_exit(EXIT_USAGE).stderr


@pytest.mark.parametrize(
    ("flag", "failing_id", "passing_id"),
    [("--database", "postgres-login", "kafka-login"), ("--brokers", "kafka-login", "publication")],
)
def test_unreachable_server_does_not_prevent_checks_of_other_server(pipeline, flag, failing_id, passing_id):
    port = reserve_port()
    start_time = time.monotonic()
    report = run_check(pipeline, flag, pipeline.database.uri(port=port) if flag == "--database" else f"{HOST}:{port}")
    assert time.monotonic() - start_time < 15
    assert report.get_ids("problem") == {failing_id}
    assert flag in report.filter_by_id(failing_id)[0].fix
    assert report.get_severity(passing_id) == "ok"
    wait_until_check_passes(pipeline, failing_id)


@pytest.mark.slow
def test_check_times_out_when_both_servers_are_unresponsive(pipeline):
    with pipeline.kafka.suspend_process():
        start_time = time.monotonic()
        report = run_check(pipeline, "--database", pipeline.database.uri(port=pipeline.kafka.brokers[0].port))
        assert time.monotonic() - start_time < 20
    assert report.get_ids("problem") == {"postgres-login", "kafka-login"}


def test_only_database_is_checked_without_brokers(pipeline):
    brokers = pipeline.options.pop("--brokers")
    with expect_until_fixed(pipeline, "warning", "kafka-login", "Kafka is not checked") as finding:
        assert "--brokers" in finding.fix
        pipeline.options["--brokers"] = brokers


def test_fixes_grant_each_missing_privilege(pipeline):
    connect_as_new_role(pipeline, attributes="")
    assert run_check(pipeline).get_ids("problem") == {"replication", "publication", "backfill"}
    for id, message_part in [("replication", "cannot connect"), ("backfill", "denied"), ("publication", "ownership")]:
        with expect_until_fixed(pipeline, "problem", id, message_part) as finding:
            finding.apply(pipeline.database)
    with expect_until_fixed(pipeline, "problem", "slot", "does not exist") as finding:
        assert "`walrelay slot create`" in finding.fix
        pipeline.launch("slot create").expect_exit(0)
    pipeline.insert()
    pipeline.catch_up()
    pipeline.verify()


def test_missing_select_privilege_is_warning_when_streaming(pipeline):
    pipeline.create_slot()
    connect_as_new_role(pipeline)
    with expect_until_fixed(pipeline, "warning", "backfill", "streaming works") as finding:
        finding.apply(pipeline.database)


def test_connection_through_pooler_is_problem(pipeline, postgres, cleanup):
    pooler = cleanup.enter_context(PgBouncer(postgres))
    pipeline.options["--database"] = pipeline.database.uri(port=pooler.port)
    with expect_until_fixed(pipeline, "problem", "postgres-login", "unsupported startup parameter") as finding:
        assert "PostgreSQL itself" in finding.fix
        pipeline.connect_directly()


@pytest.mark.parametrize(
    ("migration", "severity", "id", "message_part"),
    [
        ("ALTER PUBLICATION walrelay DROP TABLE outbox", "problem", "publication", "is not in publication"),
        ("ALTER PUBLICATION walrelay SET (publish = '')", "problem", "publication", "does not publish inserts"),
        ("DROP PUBLICATION walrelay", "problem", "publication", "although slot"),
        (
            "CREATE TABLE more (); ALTER PUBLICATION walrelay ADD TABLE more",
            "problem",
            "publication",
            "is not a configured outbox",
        ),
        ("DROP TABLE outbox", "problem", "table", "does not exist"),
        ("ALTER PUBLICATION walrelay DROP TABLE outbox; ALTER TABLE outbox SET UNLOGGED", "problem", "table", "WAL"),
        ("ALTER PUBLICATION walrelay SET (publish = 'insert, delete')", "warning", "replica-identity", "fail"),
    ],
)
def test_fix_reverts_breaking_migration(pipeline, migration, severity, id, message_part):
    pipeline.create_slot()
    pipeline.sql(migration)
    with expect_until_fixed(pipeline, severity, id, message_part) as finding:
        if severity == "problem":
            # A table that left the stream is a gap, which the relay reports first.
            gaps = [gap for gap in run_check(pipeline).filter_by_id("gap") if gap.severity == "problem"]
            blocked_message = pipeline.expect_blocked()
            if gaps:
                assert gaps[0].message.partition(". Kafka may lack")[0] in blocked_message
                assert blocked_message.endswith(f"Remedy: {gaps[0].fix}")
            else:
                assert blocked_message.endswith(f"{finding.message}. Remedy: {finding.fix}")
        finding.apply(pipeline.database)


def test_renamed_key_column_is_problem(pipeline):
    pipeline.sql("ALTER TABLE outbox RENAME aggregate_id TO entity")
    finding = expect_finding(pipeline, "problem", "columns", '"aggregate_id"')
    assert "--key-column" in finding.fix
    wait_until_check_passes(pipeline, "columns", "--key-column", "entity")


def test_slot_with_other_plugin_is_problem(pipeline):
    pipeline.slot.create("test_decoding")
    with expect_until_fixed(pipeline, "problem", "slot", "test_decoding") as finding:
        finding.apply(pipeline.database)


def test_missing_table_and_lost_slot_are_both_reported(pipeline):
    pipeline.create_slot()
    pipeline.slot.drop()
    assert run_check(pipeline, "--table", "absent").get_ids("problem") == {"slot", "table"}


def test_unroutable_rows_are_reported_without_payload(pipeline):
    pipeline.insert(aggregate_type="NULL")
    pipeline.insert(150)
    pipeline.insert(2, aggregate_type="'not a topic'", payload="""'"secret"'""")
    assert run_check(pipeline, "--dead-letter-table", "letters").get_severity("rows") == "warning"
    with expect_until_fixed(
        pipeline, "problem", "rows", "2 of the newest 100 rows cannot be routed: event 152"
    ) as finding:
        assert "secret" not in finding.message + finding.fix
        assert "update or delete the existing ones" in finding.fix
        pipeline.sql("UPDATE outbox SET aggregate_type = 'order' WHERE id > 151")


@pytest.mark.slow
def test_row_sampling_times_out(pipeline):
    pipeline.insert(100, payload="to_jsonb(repeat('x', 100000))")
    with pipeline.throttle_connection(), expect_until_fixed(pipeline, "warning", "rows", "could not be read in 5 s"):
        pipeline.sql("DELETE FROM outbox WHERE id > 1")


def test_dead_letter_table_privileges_and_contents_are_checked(pipeline):
    flags = ["--dead-letter-table", "ops.letters"]
    pipeline.create_slot()
    role = connect_as_new_role(pipeline)
    with expect_until_fixed(pipeline, "problem", "dead-letters", "cannot create it", *flags) as finding:
        finding.apply(pipeline.database)
    for privilege in ["DELETE ON ops.letters", "USAGE ON SCHEMA ops"]:
        pipeline.sql(f"REVOKE {privilege} FROM {role}")
        with expect_until_fixed(pipeline, "problem", "dead-letters", "table", *flags) as finding:
            finding.apply(pipeline.database)
    pipeline.insert(aggregate_type="NULL")
    pipeline.catch_up(*flags)
    with expect_until_fixed(pipeline, "warning", "dead-letters", "1 event is parked in ops.letters", *flags) as finding:
        assert "discard" in finding.fix
        pipeline.launch("dead-letters discard 1", *flags).expect_exit(0)
        pipeline.catch_up(*flags)


def test_effect_of_each_connector_key_is_reported(pipeline, connector):
    connector(**{"database.password": "hunter2", "max.batch.size": 5, "slot.nmae": "x", "publication.name": "p"})
    report = run_check(pipeline, "--publication", "other", "--key-column", "type")
    effects = dict(f.message.split(": ", 1)[1].split(" ", 1) for f in report.filter_by_id("config-key"))
    file_keys = re.findall(r'^  "(.*?)":', Path(pipeline.options["--config"]).read_text(), re.M)
    assert list(effects) == file_keys
    assert effects["slot.name"] == "names the slot"
    assert effects["table.include.list"] == "selects the outbox tables"
    assert effects["max.batch.size"] == "has no effect"
    assert effects["publication.name"] == "is overridden by --publication"
    assert effects["transforms.outbox.table.field.event.key"] == "is overridden by --key-column"
    assert "hunter2" not in str(report)
    with expect_until_fixed(pipeline, "warning", "config-key", "Did you mean slot.name?"):
        connector()


def test_only_used_worker_keys_are_reported(pipeline, tmp_path):
    worker_path = tmp_path / "worker.properties"
    worker_path.write_text(f"group.id=connect\nbootstrap.servers={pipeline.options.pop('--brokers')}\n")
    report = run_check(pipeline, "--worker-config", str(worker_path))
    assert [f.message for f in report.filter_by_id("config-key")] == [
        f"{worker_path}, line 2: bootstrap.servers names the brokers"
    ]
    assert report.get_severity("kafka-login") == "ok"


def test_assumed_converters_are_problem_for_slot_of_another_program(pipeline, connector):
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox WITH (publish = 'insert')")
    pipeline.slot.create()
    connector(**NO_CONVERTERS, **{"publication.name": "walrelay"})
    with pipeline.slot.hold_with_pg_recvlogical():
        assert "--key-format" in expect_finding(pipeline, "problem", "converters", "move keys").fix
        report = run_check(pipeline, "--key-format", "json", "--value-format", "json")
    assert report.get_ids("problem") == set()
    assert "pg_recvlogical" in report.filter_by_id("slot")[0].message


@pytest.mark.parametrize(
    ("changes", "id", "message_part"),
    [
        ({"snapshot.select.statement.overrides": "public.outbox"}, "backfill", "does not support"),
        ({"publication.autocreate.mode": "disabled"}, "publication", "does not let it be created"),
    ],
)
def test_connector_key_that_prevents_bootstrap_is_problem(pipeline, connector, changes, id, message_part):
    connector(**changes)
    with expect_until_fixed(pipeline, "problem", id, message_part) as finding:
        if id == "publication":
            finding.apply(pipeline.database)
        else:
            pipeline.create_slot()


def test_unpublished_table_is_warning_when_relay_will_add_it(pipeline, connector):
    connector(**{"publication.autocreate.mode": "filtered"})
    pipeline.create_slot()
    pipeline.sql("ALTER PUBLICATION dbz_publication DROP TABLE outbox")
    assert run_check(pipeline).get_severity("gap") == "problem"
    with expect_until_fixed(pipeline, "warning", "publication", "is not in publication"):
        pipeline.catch_up("--on-gap", "recover")
