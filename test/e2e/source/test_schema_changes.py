"""Pending events are decoded with the table definition that they were written under, whatever DDL followed."""

import json
import random

import pytest

from harness.connector import create_connector_writer
from harness.delivery_checker import Event, compare_records
from harness.relay import EXIT_BLOCKED
from harness.wait import wait_until

pytestmark = pytest.mark.all_postgres_versions

STATEMENTS_PER_BACKLOG = 8
WAL_SEGMENTS_FOR_PEEK = 3

# Every value that the tests insert is valid in each of its column's types.
COLUMN_TYPES = {
    "id": ["int", "bigint", "text"],
    "aggregate_type": ["text", "varchar(40)", "name"],
    "aggregate_id": ["bigint", "text", "varchar(40)"],
    "payload": ["jsonb", "json", "text"],
}
EXTRA_COLUMN_TYPES = ["smallint", "bigint", "text", "numeric", "float8"]


class Migrator:
    """Applies random DDL to the outbox, and records each inserted event as the server printed it at that time."""

    def __init__(self, pipeline, seed):
        self.pipeline = pipeline
        self.rng = random.Random(seed)
        self.extra_columns = []
        self.statement_count = 0
        self.expected_events = []

    def insert_events(self, count=3):
        rows = self.pipeline.sql(
            "INSERT INTO outbox (aggregate_type, aggregate_id, type, payload) VALUES "
            + ", ".join(
                f"('order', '{1234567890123 + n}', 'Changed', '[{self.statement_count}]')" for n in range(count)
            )
            + " RETURNING id::text, aggregate_id::text, payload::text"
        )
        self.expected_events += [Event(event_id, key.encode(), value.encode()) for event_id, key, value in rows]

    def alter_type(self, column, new_type):
        self.pipeline.sql(f"ALTER TABLE outbox ALTER {column} TYPE {new_type} USING {column}::text::{new_type}")

    def alter_random_type(self):
        column = self.rng.choice(list(COLUMN_TYPES))
        self.alter_type(column, self.rng.choice(COLUMN_TYPES[column]))

    def add_column(self):
        name = f"extra_{self.statement_count}"
        self.pipeline.sql(f"ALTER TABLE outbox ADD {name} {self.rng.choice(EXTRA_COLUMN_TYPES)} DEFAULT '7'")
        self.extra_columns.append(name)

    def drop_column(self):
        if not self.extra_columns:
            self.add_column()
            self.insert_events()
        name = self.extra_columns.pop(self.rng.randrange(len(self.extra_columns)))
        self.pipeline.sql(f"ALTER TABLE outbox DROP {name}")

    def move_payload_to_last_column(self):
        self.pipeline.sql(
            "ALTER TABLE outbox ADD new_payload jsonb; UPDATE outbox SET new_payload = payload::text::jsonb;"
            "ALTER TABLE outbox DROP payload; ALTER TABLE outbox RENAME new_payload TO payload"
        )

    def rewrite_table(self):
        self.pipeline.sql("VACUUM FULL outbox")

    def write_backlog(self):
        statements = [self.add_column, self.drop_column, self.move_payload_to_last_column, self.rewrite_table]
        statements += [self.alter_random_type] * len(statements)
        for _ in range(STATEMENTS_PER_BACKLOG):
            self.insert_events()
            self.statement_count += 1
            self.rng.choice(statements)()
        self.insert_events()

    def assert_delivered(self):
        compare_records(self.expected_events, self.pipeline.read_records()).assert_valid()


@pytest.fixture
def pipeline(private_pipeline):
    """On its own server, because a walsender that crashes restarts the whole server."""
    private_pipeline.sql("ALTER TABLE outbox ALTER id TYPE int, ALTER aggregate_id TYPE bigint USING 0")
    yield private_pipeline
    assert "terminated by signal" not in private_pipeline.database.server.log.read_text()


@pytest.fixture(params=["flags", "connector file"])
def configuration(request, pipeline, tmp_path):
    if request.param == "connector file":
        create_connector_writer(pipeline, tmp_path)()


@pytest.mark.usefixtures("configuration")
@pytest.mark.parametrize(("column", "new_type"), [("aggregate_id", "text"), ("payload", "json"), ("id", "bigint")])
def test_type_change_keeps_pending_events(pipeline, column, new_type):
    pipeline.create_slot()
    migrator = Migrator(pipeline, seed=0)
    migrator.insert_events()
    migrator.alter_type(column, new_type)
    migrator.insert_events()
    pipeline.catch_up("--give-up-after", "5s")
    migrator.assert_delivered()


@pytest.mark.usefixtures("configuration")
@pytest.mark.parametrize("seed", range(2))
def test_random_ddl_in_streamed_backlog_keeps_pending_events(pipeline, seed):
    pipeline.create_slot()
    migrator = Migrator(pipeline, seed)
    for _ in range(3):
        migrator.write_backlog()
        pipeline.catch_up("--give-up-after", "5s")
    migrator.assert_delivered()


@pytest.mark.usefixtures("configuration")
def test_random_ddl_in_peeked_backlog_keeps_pending_events(pipeline):
    pipeline.create_slot()
    migrator = Migrator(pipeline, seed=2)
    for _ in range(WAL_SEGMENTS_FOR_PEEK):
        migrator.write_backlog()
        pipeline.sql("SELECT pg_switch_wal()")
    relay = pipeline.start()
    assert relay.get_messages("reading a backlog")
    migrator.write_backlog()
    pipeline.slot.wait_until_confirmed()
    migrator.assert_delivered()


def test_diagnostic_commands_decode_backlog_with_random_ddl(pipeline):
    pipeline.create_slot()
    migrator = Migrator(pipeline, seed=3)
    migrator.insert_events()
    migrator.alter_type("id", "text")
    migrator.write_backlog()
    assert json.loads(pipeline.launch("status", "--json").wait().stdout)["lag_seconds"] > 0
    assert "pending" in pipeline.launch("find", "1").expect_exit(0).stdout
    assert json.loads(pipeline.launch("verify", "--json").expect_exit(0).stdout)["pending"] == len(
        migrator.expected_events
    )
    assert "holds undelivered events" in pipeline.expect_blocked(command="slot drop")
    pipeline.catch_up()
    migrator.assert_delivered()


def test_tail_prints_events_across_random_ddl(pipeline):
    pipeline.create_slot()
    tail = pipeline.launch("tail", "--json")
    tail.wait_for_message("following publication")
    migrator = Migrator(pipeline, seed=4)
    migrator.write_backlog()
    wait_until("tail to print every event", lambda: tail.stdout.count("\n") >= len(migrator.expected_events))
    printed = [(record["key"], record["value"]) for record in map(json.loads, tail.stdout.splitlines())]
    assert printed == [(event.key.decode(), event.value.decode()) for event in migrator.expected_events]


def test_event_older_than_publication_blocks_relay(pipeline):
    pipeline.slot.create()
    Migrator(pipeline, seed=0).insert_events()
    event_end_lsn = pipeline.database.get_wal_position()
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox")
    relay = pipeline.launch("run", "--until-caught-up").expect_exit(EXIT_BLOCKED)
    assert "when the publication did not exist" in relay.get_errors()[0]
    assert pipeline.slot.get_confirmed_lsn() < event_end_lsn


def test_leader_reacquires_lock_after_lock_connection_is_terminated(pipeline):
    relay = pipeline.start()
    lock_holders = "SELECT pid FROM pg_locks WHERE locktype = 'advisory'"
    [lock_pid] = pipeline.database.column(lock_holders)
    assert lock_pid != pipeline.slot.get("active_pid")
    pipeline.sql("SELECT pg_terminate_backend(%s)", lock_pid)
    relay.wait_until_streaming(count=2)
    assert pipeline.database.column(lock_holders) not in ([], [lock_pid])
    migrator = Migrator(pipeline, seed=0)
    migrator.insert_events()
    pipeline.slot.wait_until_confirmed()
    migrator.assert_delivered()
