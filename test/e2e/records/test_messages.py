"""Events written with pg_logical_emit_message, without an outbox table."""

import json

import pytest

from harness.wait import wait_until


@pytest.fixture
def pipeline(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.options["--message-prefix"] = "outbox"
    pipeline.create_slot()
    return pipeline


def format_emit_sql(event_id, payload=None, prefix="outbox", transactional=True):
    event = {"id": event_id, "aggregateType": "order", "aggregateId": "k", "type": "Placed", "payload": payload}
    return f"SELECT pg_logical_emit_message({transactional}, '{prefix}', '{json.dumps(event)}');"


def test_json_members_are_used_as_columns(pipeline):
    pipeline.sql(
        format_emit_sql(1, {"total": 9.5, "note": None})
        + format_emit_sql(2, "text")
        + format_emit_sql(3)
        + format_emit_sql(4, prefix="audit")
    )
    pipeline.sql(f"BEGIN; {format_emit_sql(5)} ROLLBACK")
    pipeline.sql(f"BEGIN; SAVEPOINT s; {format_emit_sql(6)} ROLLBACK TO s; COMMIT")
    pipeline.catch_up()
    assert [(record.key, record.value, record.headers) for record in pipeline.read_records()] == [
        (b"k", b'{"total": 9.5, "note": null}', {"id": b"1", "eventType": b"Placed"}),
        (b"k", b"text", {"id": b"2", "eventType": b"Placed"}),
        (b"k", None, {"id": b"3", "eventType": b"Placed"}),
    ]


@pytest.mark.parametrize("flags", [[], ["--exactly-once"]], ids=["at least once", "exactly once"])
def test_messages_outside_a_transaction_are_sent_once(pipeline, flags):
    for event_id in 1, 3, 5:
        pipeline.sql(format_emit_sql(event_id, transactional=False))
        pipeline.catch_up(*flags)
        pipeline.sql(format_emit_sql(event_id + 1))
    pipeline.catch_up(*flags)
    assert [record.id for record in pipeline.read_records()] == ["1", "2", "3", "4", "5", "6"]


def test_slot_drop_fails_while_a_message_is_undelivered(pipeline):
    pipeline.sql(format_emit_sql(1))
    assert "holds undelivered events" in pipeline.expect_blocked(command="slot drop")


def test_content_that_is_not_json_blocks_and_can_be_dead_lettered(pipeline):
    relay = pipeline.start()
    pipeline.sql(r"SELECT pg_logical_emit_message(false, 'outbox', '\xff00'::bytea);" + format_emit_sql(1))
    assert "the message content is not a JSON object" in relay.wait_for_message("blocked: ")
    pipeline.launch("dead-letters park", "NULL").expect_exit(0)
    assert [record.id for record in wait_until("the next event", pipeline.read_records)] == ["1"]
    assert pipeline.database.value("SELECT data ->> 'content' FROM walrelay_dead_letters") == r"\xff00"


def test_key_waits_behind_a_message_without_an_inferable_schema(pipeline):
    pipeline.sql(format_emit_sql(1, {"mixed": [1, 2.5]}) + format_emit_sql(2, {"n": 1}))
    pipeline.catch_up("--value-format", "json", "--dead-letter-table", "dead_letters")
    assert pipeline.sql("SELECT event_id, event_key FROM dead_letters ORDER BY ordinal") == [("1", b"k"), ("2", b"k")]
