"""The script that `walrelay sql` prints, run in psql, creates everything that a relay needs."""

from urllib.parse import quote

import psycopg
import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS
from harness.findings import run_check, run_psql
from harness.marks import MARK_FLAGS, ONE_DAY_AGO, POLL_FLAGS, add_mark_columns
from harness.postgres import Database, get_major_version
from harness.relay import EXIT_USAGE
from harness.wait import wait_until

INSERT_VALUES = "(aggregate_type, aggregate_id, type, payload) VALUES (%s, 'k', 'Placed', '{\"n\": 1}')"


@pytest.fixture
def run_setup_script(pipeline):
    """Runs the script in a database without an outbox, and makes later commands connect as the script's role."""
    pipeline.sql(f"DROP TABLE outbox; REVOKE ALL ON DATABASE {pipeline.database.name} FROM PUBLIC")
    pipeline.sql("REVOKE ALL ON SCHEMA public FROM PUBLIC")

    def run_script(*flags, role=f"{pipeline.database.name}_relay"):
        script = pipeline.launch("sql", "--role", role, *flags).expect_exit(0).stdout
        result = run_psql(pipeline.database.uri(), script)
        assert (result.returncode, result.stderr) == (0, "")
        pipeline.options["--database"] = pipeline.database.uri(quote(role, safe=""))
        return script

    return run_script


@pytest.mark.parametrize("layout_flags", [[], ["--partitioned"]], ids=["plain", "partitioned"])
def test_relay_runs_with_only_the_granted_privileges(pipeline, run_setup_script, layout_flags):
    flags = ["--dead-letter-table", "ops.dead_letters"]
    run_setup_script(*layout_flags, *flags)
    assert pipeline.database.value("SELECT pg_get_partkeydef('outbox'::regclass)") == (
        "RANGE (created_at)" if layout_flags else None
    )
    assert get_major_version() < 17 or pipeline.slot.get("failover")
    pipeline.sql(f"INSERT INTO outbox {INSERT_VALUES}", "order")
    report = run_check(pipeline, *flags)
    assert (report.get_ids("problem"), report.get_ids("warning")) == (set(), {"wal-retention"})

    relay = pipeline.start(*flags)
    pipeline.slot.wait_until_confirmed()
    pipeline.sql(f"INSERT INTO outbox {INSERT_VALUES}", "not a topic")
    pipeline.slot.wait_until_confirmed()
    [record] = pipeline.read_records()
    assert (record.key, record.value, record.headers["eventType"]) == (b"k", b'{"n": 1}', b"Placed")
    assert pipeline.slot.get("usename") == f"{pipeline.database.name}_relay"
    assert relay.get_errors() == []
    dead_letter_id = pipeline.database.value("SELECT event_id FROM ops.dead_letters")
    pipeline.launch(f"dead-letters discard {dead_letter_id}", *flags).expect_exit(0)

    relay.stop()
    pipeline.sql("DELETE FROM outbox WHERE aggregate_type <> 'order'")
    pipeline.slot.drop()
    pipeline.launch("slot create", *flags).expect_exit(0)
    assert [resent_record.id for resent_record in pipeline.read_records()] == [record.id] * 2


def test_role_has_no_other_privileges(pipeline, run_setup_script):
    pipeline.sql("CREATE TABLE accounts ()")
    run_setup_script()
    with psycopg.connect(pipeline.options["--database"], autocommit=True) as connection:
        for statement in [
            "INSERT INTO outbox DEFAULT VALUES",
            "DELETE FROM outbox",
            "SELECT FROM accounts",
            "CREATE TABLE new_table ()",
            "DROP PUBLICATION walrelay",
            "CREATE ROLE new_role",
        ]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


def test_every_configured_name_is_used_and_quoted(pipeline, run_setup_script):
    special_name = "O'dd \"%s\\q :slot;\n-- é"
    quoted_name = '"' + special_name.replace('"', '""') + '"'
    long_name = "t" * 63
    flags = [
        "--table",
        f"{quoted_name}.{quoted_name}",
        "--table",
        long_name,
        "--publication",
        special_name,
        "--slot",
        pipeline.slot.name + "x",
    ]
    flags += ["--id-column", "select", "--route-by", "type", "--key-column", special_name, "--payload-column", "Body"]
    flags += ["--header", "trace id:trace", "--order-by", "seq", "--dead-letter-table", quoted_name]
    run_setup_script(*flags, "--partitioned", role=pipeline.database.name + special_name)
    for table in [f"{quoted_name}.{quoted_name}", long_name]:
        pipeline.sql(
            f"""INSERT INTO {table} (type, {quoted_name}, "Body", "trace id") VALUES ('order', 'k', '1', 't')"""
        )
    pipeline.catch_up(*flags)
    assert pipeline.database.list_slots() == [pipeline.slot.name + "x"]
    assert [(record.key, record.value, record.headers["trace"]) for record in pipeline.read_records()] == [
        (b"k", b"1", b"t")
    ] * 2


def test_default_slot_name_of_the_script_matches_the_relay(pipeline, postgres, walrelay, cleanup):
    name = f"{pipeline.database.name} Zoë\\s-Shop_" + "x" * 36
    postgres.admin.sql(f'CREATE DATABASE "{name}"')
    cleanup.callback(postgres.admin.sql, f'DROP DATABASE "{name}" WITH (FORCE)')
    uri = Database(postgres, quote(name)).uri()
    script = walrelay("sql", "--role", pipeline.database.name).expect_exit(0).stdout
    assert run_psql(uri, script).returncode == 0
    [slot] = [finding.message for finding in run_check(pipeline, "--database", uri).filter_by_id("slot")]
    assert slot.startswith(f'slot "walrelay_{pipeline.database.name}_zo___s_shop_xxx')
    assert "retains" in slot


def test_existing_outbox_is_kept_and_second_run_does_not_recreate_a_dropped_slot(pipeline, run_setup_script):
    pipeline.create_table("outbox")
    script = run_setup_script()
    pipeline.insert(5)
    pipeline.catch_up()
    pipeline.verify()
    pipeline.slot.drop()
    assert "already exists" in run_psql(pipeline.database.uri(), script).stderr
    assert pipeline.database.list_slots() == []


def test_rds_replication_role_is_granted_where_it_exists(private_pipeline):
    database = private_pipeline.database
    database.sql("CREATE ROLE rds_replication")
    assert run_psql(database.uri(), private_pipeline.launch("sql").expect_exit(0).stdout).returncode == 0
    attributes_query = (
        "SELECT rolreplication, pg_has_role(oid, 'rds_replication', 'MEMBER') FROM pg_roles WHERE rolname = %s"
    )
    assert database.sql(attributes_query, "walrelay") == [(False, True)]


def test_logical_messages_need_no_table(pipeline, run_setup_script):
    assert "CREATE TABLE" not in run_setup_script("--message-prefix", "outbox")
    event = '{"id": "7", "aggregate_type": "order", "aggregate_id": "42", "payload": {}}'
    pipeline.sql("SELECT pg_logical_emit_message(true, 'outbox', %s::text)", event)
    assert run_check(pipeline, "--message-prefix", "outbox").get_ids("problem") == set()
    pipeline.catch_up("--message-prefix", "outbox")
    assert pipeline.get_delivered_ids() == [7]


def test_names_come_from_the_debezium_file(pipeline, run_setup_script, connector):
    placement = {"transforms.outbox.table.fields.additional.placement": "tenant:header"}
    connector(**placement, **{"key.converter": None, "errors.tolerance": "all"})
    run_setup_script()
    pipeline.sql(
        "INSERT INTO outbox (aggregate_type, aggregate_id, tenant) VALUES ('a b', 'k', 't'), ('order', 'k', 't')"
    )
    pipeline.catch_up()
    assert [record.headers["tenant"] for record in pipeline.read_records()] == [b"t"]
    assert pipeline.database.value("SELECT count(*) FROM walrelay_dead_letters") == 1

    connector(**{"table.include.list": "app.events_.*"})
    assert "--table" in pipeline.launch("sql").expect_exit(EXIT_USAGE).stderr


@pytest.mark.parametrize("flag", ["--role", "--key-column", "--publication", "--table"])
def test_name_that_would_be_truncated_is_rejected(walrelay, flag):
    command = walrelay("sql", flag, "n" * 64).expect_exit(EXIT_USAGE)
    assert "63 bytes" in command.stderr
    assert command.stdout == ""


STATUS_COLUMNS = ["--published-column", "status=it's sent", "--published-column", "sentAt"]
FLAG_SETS = {
    "marks": [*MARK_FLAGS],
    "named marks": [*POLL_FLAGS, *STATUS_COLUMNS, "--failed-column", "status=failed", "--failed-column", "error"],
    "retain": ["--retain", "10s", "--time-column", "inserted_at"],
    "archive": [*MARK_FLAGS, "--retain", "10s", "--archive-table", "old.events", "--partitioned"],
    "poll": [*POLL_FLAGS, "--retain", "10s"],
}


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("flags", FLAG_SETS.values(), ids=FLAG_SETS)
def test_marks_retention_and_polling_work_with_only_the_granted_privileges(pipeline, run_setup_script, flags):
    run_setup_script(*flags, *DEAD_LETTER_FLAGS)
    flags = [flag for flag in (*flags, *DEAD_LETTER_FLAGS) if flag != "--partitioned"]
    is_polling, has_retention = "poll" in flags, "--retain" in flags
    report = run_check(pipeline, *flags)
    assert (report.get_ids("problem"), report.get_ids("warning")) == (set(), set() if is_polling else {"wal-retention"})
    role = f"{pipeline.database.name}_relay"
    assert pipeline.sql(
        "SELECT rolreplication, EXISTS (SELECT FROM pg_publication), has_table_privilege(oid, 'outbox', 'DELETE'),"
        " has_column_privilege(oid, 'outbox', 'payload', 'UPDATE') FROM pg_roles WHERE rolname = %s",
        role,
    ) == [(not is_polling, not is_polling, has_retention, False)]
    assert pipeline.slot.exists() != is_polling

    time_column = "inserted_at" if "inserted_at" in flags else "created_at"
    pipeline.insert(2, aggregate_type="CASE n WHEN 1 THEN 'order' ELSE 'not a topic' END", **{time_column: ONE_DAY_AGO})
    relay = pipeline.launch("run", *flags)
    done_condition = "NOT EXISTS (SELECT FROM outbox WHERE aggregate_type = 'order')"
    if not has_retention:
        done_condition = (
            'count("sentAt") = 1 AND count(error) = 1'
            if is_polling
            else "count(published_at) = 1 AND count(failed_at) = 1"
        )
    wait_until(
        "the rows to be marked or removed", lambda: pipeline.database.value(f"SELECT {done_condition} FROM outbox")
    )
    assert len(pipeline.read_records()) == 1
    assert "old.events" not in flags or pipeline.database.value("SELECT count(published_at) FROM old.events") == 1
    assert relay.stop().get_messages("blocked") == []


@pytest.mark.parametrize("marks", ["note text", '"publishedAt" timestamptz', "published boolean"])
def test_existing_outbox_keeps_its_mark_columns_or_gets_new_ones(pipeline, run_setup_script, marks):
    pipeline.create_table("outbox")
    add_mark_columns(pipeline, marks)
    pipeline.insert(1, **{marks.split()[0]: "true" if "boolean" in marks else "now()"})
    pipeline.insert()
    run_setup_script(*POLL_FLAGS)
    pipeline.catch_up(*POLL_FLAGS)
    assert pipeline.get_delivered_ids() == ([1, 2] if "note" in marks else [2])
