"""Each configuration error gets one message with the object, the cause and the hint, and nothing is confirmed."""

import socket

import pytest

from harness.pgbouncer import PgBouncer
from harness.postgres import PASSWORD_ROLE
from harness.proxy import create_message_rewriter
from harness.server import HOST, reserve_port
from harness.slot import Slot


@pytest.fixture
def pending_pipeline(pipeline):
    """A pipeline with an undelivered event, which must still be undelivered after the test."""
    pipeline.create_slot()
    pipeline.insert()
    yield pipeline
    assert pipeline.slot.count_unconfirmed_events() == 1


def assert_contains_all(message, *expected_parts):
    assert [text for text in expected_parts if text not in message] == [], message


def test_wrong_password_blocks_without_logging_the_password(pending_pipeline):
    role = f"{pending_pipeline.database.name}_relay"
    pending_pipeline.sql(f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD 'correct' IN ROLE {PASSWORD_ROLE}")
    pending_pipeline.options["--database"] = pending_pipeline.database.uri(user=f"{role}:hunter2")
    message = pending_pipeline.expect_blocked()
    assert_contains_all(message, role, "password authentication failed")
    assert "hunter2" not in message


def test_unknown_database_blocks(pending_pipeline):
    pending_pipeline.options["--database"] += "&dbname=nowhere"
    assert_contains_all(pending_pipeline.expect_blocked(), '"nowhere"', "does not exist")


def test_unreachable_database_is_a_transient_error(pending_pipeline):
    port = reserve_port()
    pending_pipeline.options["--database"] = pending_pipeline.database.uri(port=port)
    assert_contains_all(pending_pipeline.expect_transient_error(), HOST, str(port), "refused")


def test_unresponsive_database_times_out(pending_pipeline, cleanup):
    port = cleanup.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
    pending_pipeline.options["--database"] = pending_pipeline.database.uri(port=port) + "&connect_timeout=2"
    assert_contains_all(pending_pipeline.expect_transient_error(), "PostgreSQL", str(port), "timeout")


def test_unreachable_kafka_is_a_transient_error(pending_pipeline):
    address = pending_pipeline.options["--brokers"] = f"{HOST}:{reserve_port()}"
    assert_contains_all(pending_pipeline.expect_transient_error(), "Kafka", address)


def test_unreachable_kafka_at_first_start_creates_no_slot(pipeline):
    pipeline.options["--brokers"] = f"{HOST}:{reserve_port()}"
    pipeline.expect_transient_error()
    assert pipeline.database.list_slots() == []
    assert pipeline.sql("SELECT FROM pg_publication") == []


def test_blocks_when_wal_level_is_not_logical(private_pipeline):
    pipeline = private_pipeline
    server = pipeline.database.server
    del server.settings["wal_level"]
    server.restart()
    message = pipeline.expect_blocked()
    assert_contains_all(message, "wal_level", "replica", "restart")
    pipeline.execute_hint_sql(message)
    server.restart()
    pipeline.catch_up()


def test_missing_replication_privilege_blocks_until_granted(pipeline):
    role = f"{pipeline.database.name}_relay"
    pipeline.sql(f"CREATE ROLE {role} LOGIN")
    pipeline.create_slot()
    pipeline.insert()
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    message = pipeline.expect_blocked()
    assert_contains_all(message, role, "REPLICATION")
    assert pipeline.slot.count_unconfirmed_events() == 1
    pipeline.execute_hint_sql(message)
    pipeline.catch_up()
    pipeline.verify()


def test_missing_privilege_to_create_publication_blocks_and_creates_no_slot(pipeline):
    role = f"{pipeline.database.name}_relay"
    pipeline.sql(f"CREATE ROLE {role} LOGIN REPLICATION")
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    message = pipeline.expect_blocked()
    assert_contains_all(message, "permission denied", "walrelay slot create")
    assert pipeline.database.list_slots() == []
    pipeline.execute_hint_sql(message)
    pipeline.create_slot()


def test_connection_through_pooler_blocks(pending_pipeline, postgres, cleanup):
    pooler = cleanup.enter_context(PgBouncer(postgres))
    pending_pipeline.options["--database"] = pending_pipeline.database.uri(port=pooler.port)
    assert_contains_all(pending_pipeline.expect_blocked(), "pooler")


def test_slot_of_another_database_blocks(pending_pipeline, new_pipeline):
    message = new_pipeline().expect_blocked("--slot", pending_pipeline.slot.name)
    assert_contains_all(message, f'"{pending_pipeline.slot.name}"', f'"{pending_pipeline.database.name}"', "--slot")


def test_slot_of_another_plugin_blocks_and_is_not_advanced(pipeline):
    pipeline.slot.create("test_decoding")
    initial_lsn = pipeline.slot.get_confirmed_lsn()
    pipeline.insert()
    assert_contains_all(pipeline.expect_blocked(), pipeline.slot.name, "test_decoding", "pgoutput")
    assert pipeline.slot.get_confirmed_lsn() == initial_lsn


def test_physical_slot_blocks(pipeline, cleanup):
    slot = Slot(pipeline.database, "for_a_standby")
    pipeline.sql("SELECT pg_create_physical_replication_slot(%s)", slot.name)
    cleanup.callback(slot.drop)
    assert_contains_all(pipeline.expect_blocked("--slot", slot.name), slot.name, "physical")


def test_slot_without_its_publication_blocks(pending_pipeline):
    assert_contains_all(pending_pipeline.expect_blocked("--publication", "absent"), '"absent"')


def test_slot_recover_repairs_a_dropped_publication(pipeline):
    """PostgreSQL cannot decode past an event that was written while the publication did not exist."""
    pipeline.create_slot()
    pipeline.sql("DROP PUBLICATION walrelay")
    pipeline.insert()
    assert "walrelay slot recover" in pipeline.expect_blocked().partition(" Remedy: ")[2]
    pipeline.recover()
    pipeline.insert()
    pipeline.catch_up()
    pipeline.verify()


def test_missing_table_blocks(pending_pipeline):
    assert_contains_all(
        pending_pipeline.expect_blocked("--table", "outbox", "--table", "outbux"), "outbux", "does not exist", "--table"
    )


def test_missing_column_blocks(pending_pipeline):
    assert_contains_all(
        pending_pipeline.expect_blocked("--payload-column", "body"), "outbox", '"body"', "--payload-column"
    )


def test_column_dropped_before_an_event_blocks_without_confirming_the_event(pipeline):
    pipeline.create_slot()
    pipeline.sql("ALTER TABLE outbox DROP payload; INSERT INTO outbox (aggregate_type) VALUES ('order')")
    pipeline.sql("ALTER TABLE outbox ADD payload jsonb")
    assert_contains_all(pipeline.expect_blocked(), "outbox", "payload")
    assert pipeline.slot.count_unconfirmed_events() == 1


XLOG_DATA_HEADER_BYTES = 25  # The bytes of CopyData before the pgoutput message.


@pytest.mark.parametrize("message_name", ["Begin", "Relation", "Insert", "Commit"])
def test_truncated_protocol_message_blocks(pending_pipeline, message_name):
    def truncate_message(tag, body):
        is_target = tag == b"d" and body[:1] == b"w" and body[XLOG_DATA_HEADER_BYTES] == ord(message_name[0])
        return body[:-3] if is_target else body

    pending_pipeline.intercept(create_message_rewriter(truncate_message))
    assert_contains_all(pending_pipeline.expect_blocked(), f"{message_name} message is truncated")
