"""A mark goes to the row from which its event came, and not to a later row with the same primary key."""

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS
from harness.findings import connect_as_new_role
from harness.marks import MARK_FLAGS, POLL_FLAGS, add_mark_columns, select_ids, wait_until_marked
from harness.wait import wait_until

INVALID_ROUTE = "not a topic"


def format_replacement(payload, route="order"):
    return f"""DELETE FROM outbox WHERE id = 1;
        INSERT INTO outbox (id, aggregate_type, aggregate_id, payload) VALUES (1, '{route}', 'key', '{payload}');"""


def get_delivered_payloads(pipeline):
    return [int(record.value) for record in pipeline.read_records()]


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("separator", ["COMMIT; BEGIN;", "", "SAVEPOINT s;"], ids=["later", "same", "subtransaction"])
def test_streamed_event_does_not_mark_the_row_of_a_blocked_event(pipeline, separator):
    add_mark_columns(pipeline)
    pipeline.create_slot()
    pipeline.sql(f"BEGIN; {format_replacement(1)} {separator} {format_replacement(2, INVALID_ROUTE)} COMMIT")
    pipeline.expect_blocked(*MARK_FLAGS)
    assert (get_delivered_payloads(pipeline), select_ids(pipeline, "published")) == ([1], [])


def test_dead_lettered_row_gets_only_its_own_mark_when_one_transaction_reuses_the_key(pipeline):
    add_mark_columns(pipeline, "published boolean DEFAULT false, failed boolean DEFAULT false")
    pipeline.create_slot()
    pipeline.sql(format_replacement(1) + format_replacement(2, INVALID_ROUTE))
    pipeline.catch_up(*MARK_FLAGS, *DEAD_LETTER_FLAGS)
    assert pipeline.sql("SELECT published, failed FROM outbox") == [(False, True)]


@pytest.mark.all_postgres_versions
def test_rows_whose_xmin_has_changed_are_marked(pipeline):
    add_mark_columns(pipeline, "published boolean DEFAULT false, attempt_count int")
    pipeline.create_slot()
    insert = """INSERT INTO outbox (aggregate_type, payload) VALUES ('order', '{"a": "ü\\\\"}')"""
    pipeline.sql(f"BEGIN; SAVEPOINT s; {insert}; RELEASE s; {insert}; UPDATE outbox SET attempt_count = 1; COMMIT")
    pipeline.insert(2)
    pipeline.sql("UPDATE outbox SET attempt_count = 2 WHERE id = 3")
    pipeline.insert(2)
    pipeline.sql("ALTER TABLE outbox ALTER attempt_count TYPE bigint")
    pipeline.catch_up(*MARK_FLAGS)
    assert select_ids(pipeline, "published") == pipeline.get_delivered_ids() == [1, 2, 3, 4, 5, 6]


def test_snapshot_row_does_not_mark_its_replacement(pipeline):
    add_mark_columns(pipeline)
    pipeline.sql(format_replacement(1))
    pipeline.sql("""CREATE FUNCTION wait_for_lock() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
        CREATE TRIGGER delay BEFORE UPDATE ON outbox EXECUTE FUNCTION wait_for_lock()""")
    with pipeline.database.connect() as writer:
        writer.execute("SELECT pg_advisory_lock(7)")
        relay = pipeline.launch("run", *MARK_FLAGS)
        relay.wait_for_message("waiting: cannot mark rows as published")
        writer.execute(format_replacement(2, INVALID_ROUTE))
    relay.wait_for_message("blocked: ")
    assert (get_delivered_payloads(pipeline), select_ids(pipeline, "published")) == ([1], [])


@pytest.mark.all_postgres_versions
def test_polling_sends_the_row_that_replaced_one_in_flight(pipeline):
    add_mark_columns(pipeline)
    pipeline.sql(format_replacement(1))
    relay = pipeline.launch("run", *POLL_FLAGS)
    wait_until_marked(pipeline)
    with pipeline.kafka.suspend_process():
        pipeline.sql(format_replacement(2))
        relay.wait_for_message("waiting: ")
        pipeline.sql(format_replacement(3))
    wait_until_marked(pipeline)
    assert get_delivered_payloads(pipeline) == [1, 2, 3]
    assert relay.stop().get_messages("blocked: ") == []


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize(
    ("timing", "body"),
    [
        ("BEFORE", "NEW.published = false; NEW.created_at = now(); RETURN NEW;"),
        (
            "AFTER",
            "UPDATE outbox SET published = false WHERE id = NEW.id; RETURN NULL; EXCEPTION WHEN others THEN RAISE;",
        ),
    ],
    ids=["changes_the_row", "in_subtransaction"],
)
def test_trigger_that_undoes_marks_blocks_polling_without_duplicates(pipeline, timing, body):
    add_mark_columns(pipeline)
    pipeline.sql(f"""CREATE SEQUENCE undo_count;
        CREATE FUNCTION undo() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('undo_count'); {body} END$$;
        CREATE TRIGGER undo {timing} UPDATE ON outbox FOR EACH ROW WHEN (NEW.published) EXECUTE FUNCTION undo()""")
    pipeline.insert(3)
    relay = pipeline.launch("run", *POLL_FLAGS)
    relay.wait_for_message("blocked: a delivered row has no mark")
    wait_until("three retries", lambda: pipeline.database.value("SELECT last_value FROM undo_count") >= 12)
    assert relay.get_messages("resumed") == []
    assert pipeline.get_delivered_ids() == [1, 2, 3]
    pipeline.sql("DROP TRIGGER undo ON outbox")
    wait_until_marked(pipeline)
    pipeline.verify()


@pytest.mark.parametrize("flags", [MARK_FLAGS, POLL_FLAGS], ids=["stream", "poll"])
@pytest.mark.parametrize("failure_column", ["note text", "failed boolean DEFAULT false"], ids=["plain", "failure_mark"])
def test_edited_dead_letter_marks_its_own_row_and_not_a_replacement(pipeline, dead_letters, failure_column, flags):
    add_mark_columns(pipeline, f"published boolean DEFAULT false, {failure_column}")
    if flags == MARK_FLAGS:
        pipeline.create_slot()
    pipeline.insert(2, aggregate_type="NULL")
    pipeline.catch_up(*flags, *DEAD_LETTER_FLAGS)
    pipeline.sql(format_replacement(7, INVALID_ROUTE))
    dead_letters.fix_rows()
    dead_letters.command("retry", "--all")
    relay = pipeline.launch("run", *flags)
    relay.wait_for_message("dead letters: 2 delivered")
    relay.wait_for_message("blocked: ")
    assert (pipeline.get_delivered_ids(), select_ids(pipeline, "published")) == ([1, 2], [2])


def test_column_privileges_without_select_on_the_table_are_reported(pipeline):
    add_mark_columns(pipeline, "published boolean")
    pipeline.create_slot()
    pipeline.sql(f"GRANT SELECT (id, published), UPDATE (published) ON outbox TO {connect_as_new_role(pipeline)}")
    pipeline.insert()
    pipeline.execute_hint_sql(pipeline.expect_blocked(*MARK_FLAGS))
    pipeline.catch_up(*MARK_FLAGS)
    assert select_ids(pipeline, "published") == [1]
